package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// bug replaces the bytes of a file from start to end with a text.
type bug struct {
	file       *sourceFile
	start, end int
	text       string

	// place names the declaration that it is in, such as rollout.Ledger.Enter. function is nil if that is no function.
	place    string
	function *ast.FuncDecl
	// at is the offset to report.
	at      int
	what    string
	isPatch bool
}

func (b bug) String() string {
	return fmt.Sprintf("%s (%s) at %s", b.place, b.what, b.file.positions.Position(b.file.positions.Pos(b.at)))
}

// swaps gives, for each kind of mutation that is asked of Gremlins, the token that takes the place of another.
var swaps = map[string]map[token.Token]token.Token{
	"ARITHMETIC_BASE": {
		token.ADD: token.SUB, token.SUB: token.ADD, token.MUL: token.QUO, token.QUO: token.MUL, token.REM: token.MUL,
	},
	"CONDITIONALS_BOUNDARY": {token.GEQ: token.GTR, token.GTR: token.GEQ, token.LEQ: token.LSS, token.LSS: token.LEQ},
	"CONDITIONALS_NEGATION": {
		token.EQL: token.NEQ, token.NEQ: token.EQL, token.GEQ: token.LSS, token.LSS: token.GEQ,
		token.GTR: token.LEQ, token.LEQ: token.GTR,
	},
	"INCREMENT_DECREMENT": {token.INC: token.DEC, token.DEC: token.INC},
	"INVERT_ASSIGNMENTS": {
		token.ADD_ASSIGN: token.SUB_ASSIGN, token.SUB_ASSIGN: token.ADD_ASSIGN,
		token.MUL_ASSIGN: token.QUO_ASSIGN, token.QUO_ASSIGN: token.MUL_ASSIGN,
	},
	"INVERT_LOGICAL":  {token.LAND: token.LOR, token.LOR: token.LAND},
	"INVERT_LOOPCTRL": {token.BREAK: token.CONTINUE, token.CONTINUE: token.BREAK},
}

// mutation is an entry in the report of Gremlins.
type mutation struct {
	Type         string
	Line, Column int
}

// bugsFor returns the bugs to plant in a package, in the order of its source.
func bugsFor(target target, scratch string) ([]bug, error) {
	mutations, err := askGremlins(target, scratch)
	if err != nil {
		return nil, err
	}
	for _, p := range patches {
		if _, isListed := mutations[p.file]; !isListed && filepath.Dir(p.file) == target.directory {
			mutations[p.file] = nil
		}
	}
	var bugs []bug
	for path := range mutations {
		file, err := readSource(path)
		if err != nil {
			return nil, err
		}
		for _, m := range mutations[path] {
			b, err := file.mutated(m)
			if err != nil {
				return nil, err
			}
			bugs = append(bugs, b)
		}
		for _, p := range patches {
			if p.file != path {
				continue
			}
			if strings.Count(file.text, p.old) != 1 {
				return nil, fmt.Errorf("%s no longer has %q exactly once; update the patch %q", path, p.old, p.name)
			}
			at := strings.Index(file.text, p.old)
			bugs = append(bugs, file.placed(bug{start: at, end: at + len(p.old), text: p.new, at: at, what: p.name, isPatch: true}))
		}
	}
	slices.SortFunc(bugs, func(a, b bug) int {
		return cmp.Or(cmp.Compare(a.file.path, b.file.path), cmp.Compare(a.at, b.at), cmp.Compare(a.what, b.what))
	})
	return bugs, nil
}

// askGremlins returns the mutations of a package, without those of the packages below it, by the path of their file.
func askGremlins(target target, scratch string) (map[string][]mutation, error) {
	gremlins, err := output("go", "-C", "tools/gremlins", "tool", "-n", "gremlins")
	if err != nil {
		return nil, err
	}
	reportFile := filepath.Join(scratch, "gremlins.json")
	// What --invert-negatives makes, --arithmetic-base makes too.
	_, err = output(strings.TrimSpace(gremlins), "unleash", "./"+target.directory, "--dry-run", "--output", reportFile,
		"--invert-assignments", "--invert-logical", "--invert-loopctrl", "--invert-negatives=false",
		"--exclude-files", "/", "--exclude-files", cmp.Or(target.leftOut, "/"))
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(reportFile)
	if err != nil {
		return nil, err
	}
	var report struct {
		Files []struct {
			Name      string `json:"file_name"`
			Mutations []mutation
		}
	}
	if err := json.Unmarshal(text, &report); err != nil {
		return nil, err
	}
	mutations := map[string][]mutation{}
	for _, file := range report.Files {
		mutations[filepath.Join(target.directory, file.Name)] = file.Mutations
	}
	return mutations, os.Remove(reportFile)
}

type sourceFile struct {
	path, text string
	syntax     *ast.File
	positions  *token.File
}

func readSource(path string) (*sourceFile, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	set := token.NewFileSet()
	syntax, err := parser.ParseFile(set, path, text, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	return &sourceFile{path, string(text), syntax, set.File(syntax.Pos())}, nil
}

func (f *sourceFile) span(node ast.Node) (start, end int) {
	return f.positions.Offset(node.Pos()), f.positions.Offset(node.End())
}

func (f *sourceFile) textOf(node ast.Node) string {
	start, end := f.span(node)
	return f.text[start:end]
}

func (f *sourceFile) mutated(m mutation) (bug, error) {
	position := f.positions.LineStart(m.Line) + token.Pos(m.Column-1)
	at := f.positions.Offset(position)
	var old token.Token
	for candidate := range swaps[m.Type] {
		// The longest one, so that >= is not taken for >.
		if strings.HasPrefix(f.text[at:], candidate.String()) && (old == token.ILLEGAL || len(candidate.String()) > len(old.String())) {
			old = candidate
		}
	}
	if old == token.ILLEGAL {
		return bug{}, fmt.Errorf("%s: cannot make the mutation %s", f.positions.Position(position), m.Type)
	}
	swapped := swaps[m.Type][old].String()
	b := bug{start: at, end: at + len(old.String()), text: swapped, at: at, what: old.String() + " to " + swapped}
	for node := range ast.Preorder(f.syntax) {
		// The new operator may bind differently, and must keep the operands of the old one.
		if binary, isBinary := node.(*ast.BinaryExpr); isBinary && binary.OpPos == position {
			b.start, b.end = f.span(binary)
			b.text = fmt.Sprintf("((%s) %s (%s))", f.textOf(binary.X), swapped, f.textOf(binary.Y))
		}
	}
	return f.placed(b), nil
}

// placed returns the bug with its file and its declaration filled in.
func (f *sourceFile) placed(b bug) bug {
	b.file, b.place = f, f.syntax.Name.Name
	for node := range ast.Preorder(f.syntax) {
		if start, end := f.span(node); b.at < start || b.at >= end {
			continue
		}
		switch node := node.(type) {
		case *ast.ValueSpec:
			b.place += "." + node.Names[0].Name
			return b
		case *ast.FuncDecl:
			if node.Recv != nil {
				b.place += "." + strings.TrimPrefix(f.textOf(node.Recv.List[0].Type), "*")
			}
			b.place, b.function = b.place+"."+node.Name.Name, node
			return b
		}
	}
	return b
}
