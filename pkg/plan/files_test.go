package plan_test

import (
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/base/code"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/pkg/source"
	"github.com/gitsync-hcp/gitsync/test/fixtures"
)

func TestBrokenFilesDeleteNothing(t *testing.T) {
	repo := fixtures.Base("aws")
	for problem, spoil := range map[string]func(files map[string]string){
		code.InvalidYAML:     func(files map[string]string) { files[fixtures.File(web)] = "a: [" },
		code.DuplicateObject: func(files map[string]string) { files["clusters/copy.yaml"] = files[fixtures.File(web)] },
		code.EmptyRevision: func(files map[string]string) {
			for object := range repo.Objects {
				delete(files, fixtures.File(object))
			}
		},
	} {
		files := repo.Files()
		spoil(files)
		p := plan.Between(repo.Snapshot(), fixtures.Read(files, source.Keys{}), plan.Options{Now: fixtures.Now})
		expect(t, p, problem+": the first problem", p.Problems[0].Code, problem)
		expect(t, p, problem+": changes", len(p.Changes), 0)
	}
}

func TestPlanFromNothing(t *testing.T) {
	repo := fixtures.Base("aws")
	p := plan.Between(nil, repo.Snapshot(), plan.Options{Now: fixtures.Now})
	expect(t, p, "pools", verdicts(p), "prod-batch:create prod-db:create prod-web:create stage-web:create")
	expect(t, p, "creations", p.Summary.Creations, len(repo.Objects))
	expect(t, p, "errors", p.Summary.Errors, 0)
	expectText(t, p, code.ValidationSkipped)
}
