package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// Linking takes far longer than these tests do. So one test binary has all the bugs of a package, each in a copy of
// its function, and the variable PLANTED_BUG says which copy runs. The checkout is never edited: go reads an overlay.

const selector = `package %s

import "os"

var plantedBug = os.Getenv("PLANTED_BUG")
`

// try runs a package's tests against each bug. A bug that does not compile counts neither way.
func try(directory string, bugs []bug, scratch string) (caught int, survivors []bug, err error) {
	shared := tests{directory: directory, binary: filepath.Join(scratch, "shared.test")}
	compiling, err := shared.buildWithCopies(bugs)
	if err != nil {
		return 0, nil, err
	}
	unspoiled, err := shared.run("", time.Minute)
	if err != nil || !unspoiled.Success() {
		return 0, nil, cmp.Or(err, fmt.Errorf("the tests of %s fail with no bug planted", directory))
	}
	// An endless loop is ended by its CPU time, so that a busy machine makes no bug look caught.
	limit := 2*time.Second + 3*(unspoiled.UserTime()+unspoiled.SystemTime())

	for number, b := range bugs {
		chosen := shared
		if b.function == nil {
			chosen.binary = filepath.Join(scratch, "single.test")
			text := b.file.text[:b.start] + b.text + b.file.text[b.end:]
			compiling[number] = chosen.build(map[string]string{b.file.path: text}) == nil
		}
		if !compiling[number] {
			if b.isPatch {
				return 0, nil, fmt.Errorf("%s does not compile; update the patch", b)
			}
			continue
		}
		switch outcome, err := chosen.run(strconv.Itoa(number), limit); {
		case err != nil:
			return 0, nil, err
		case outcome.Success():
			survivors = append(survivors, b)
		default:
			caught++
		}
	}
	return caught, survivors, nil
}

// tests is the test binary of a package.
type tests struct{ directory, binary string }

// copyInError finds the number of a bug in a complaint of the compiler.
var copyInError = regexp.MustCompile(`planted-(\d+):`)

// buildWithCopies builds the binary with the bugs that lie in a function, and returns the numbers of those that compile.
func (t tests) buildWithCopies(bugs []bug) (map[int]bool, error) {
	compiling := map[int]bool{}
	for number, b := range bugs {
		if b.function != nil {
			compiling[number] = true
		}
	}
	for {
		texts := map[string]string{filepath.Join(t.directory, "planted.go"): fmt.Sprintf(selector, bugs[0].file.syntax.Name)}
		// From the end of each file, so that the offsets of the bugs to come stay right.
		for _, number := range slices.Backward(slices.Sorted(maps.Keys(compiling))) {
			b := bugs[number]
			text := cmp.Or(texts[b.file.path], b.file.text)
			body, _ := b.file.span(b.function.Body)
			texts[b.file.path] = text[:body+1] + b.copyOfFunction(number) + text[body+1:]
		}
		err := t.build(texts)
		if err == nil {
			return compiling, nil
		}
		before := len(compiling)
		for _, match := range copyInError.FindAllStringSubmatch(err.Error(), -1) {
			number, _ := strconv.Atoi(match[1])
			delete(compiling, number)
		}
		if len(compiling) == before {
			return nil, err
		}
	}
}

// copyOfFunction returns a statement that runs the function's body with the bug in it, and returns, if the bug is chosen.
// Its line directives make the compiler blame the bug for whatever is wrong with the copy.
func (b bug) copyOfFunction(number int) string {
	start, end := b.file.span(b.function.Body)
	body := b.file.text[start:b.start] + b.text + b.file.text[b.end:end]
	call := "func() " + body + "(); return"
	if results := b.function.Type.Results; results != nil {
		call = "return func() " + b.file.textOf(results) + " " + body + "()"
	}
	return fmt.Sprintf(`/*line planted-%d:1*/ if plantedBug == "%[1]d" { %s }; /*line %s:%d*/`,
		number, call, filepath.Base(b.file.path), b.file.positions.Line(b.function.Body.Pos()))
}

// build compiles the tests with some files, given by path, replaced or added.
func (t tests) build(texts map[string]string) error {
	scratch, replacements := filepath.Dir(t.binary), map[string]string{}
	for path, text := range texts {
		replacements[path] = filepath.Join(scratch, filepath.Base(path))
		if err := os.WriteFile(replacements[path], []byte(text), 0o600); err != nil {
			return err
		}
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replacements})
	if err != nil {
		return err
	}
	overlayFile := filepath.Join(scratch, "overlay.json")
	if err := os.WriteFile(overlayFile, overlay, 0o600); err != nil {
		return err
	}
	// With -e the compiler reports every error, not only the first ten.
	_, err = output("go", "test", "-c", "-vet=off", "-gcflags=-e", "-ldflags=-s -w", "-overlay", overlayFile, "-o", t.binary,
		"./"+t.directory)
	return err
}

func (t tests) run(plantedBug string, cpuLimit time.Duration) (*os.ProcessState, error) {
	script := fmt.Sprintf(`ulimit -t %.0f && exec "$0" -test.failfast -test.timeout 2m`, cpuLimit.Seconds())
	command := exec.Command("sh", "-c", script, t.binary)
	// A test that is killed leaves its temporary files behind, so they go where ours do.
	command.Dir, command.Env = t.directory, append(os.Environ(), "PLANTED_BUG="+plantedBug, "TMPDIR="+filepath.Dir(t.binary))
	if err := command.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return nil, err
	}
	return command.ProcessState, nil
}

// output returns what a program prints. The error has all that it said.
func output(program string, arguments ...string) (string, error) {
	out, err := exec.Command(program, arguments...).Output()
	if failure, failed := errors.AsType[*exec.ExitError](err); failed {
		err = fmt.Errorf("%s %v: %w\n%s%s", filepath.Base(program), arguments, err, out, failure.Stderr)
	}
	return string(out), err
}
