// Package preview plans what merging a pull request would do, and says so in one comment and one commit status.
//
// A pull request is untrusted. Its repository is opened without keys, so nothing is decrypted; it is compared
// with the base branch and never with live objects; and the work on it is bounded in time and size.
package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gitsync-hcp/gitsync/internal/code"
	"github.com/gitsync-hcp/gitsync/internal/forge"
	"github.com/gitsync-hcp/gitsync/internal/planner/observed"
	"github.com/gitsync-hcp/gitsync/internal/report"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/pkg/source"
)

const (
	planTimeout = 2 * time.Minute
	postTimeout = 2 * time.Minute
)

// ErrHeadMoved says that the pull request has been pushed to since it was planned, so nothing was posted.
var ErrHeadMoved = errors.New("the pull request's head has moved")

// Previewer previews the pull requests of one repository.
type Previewer struct {
	Repository *source.Repository
	Forge      *forge.Client
	Instance   string
	// FailOnRollout fails the commit status if any node would be replaced or rebooted.
	FailOnRollout bool
	// CRDs, if set, are the schemas to check against.
	CRDs func() []*fleet.CRD
	// Hints, if set, supplies live node counts and aliases.
	Hints func() observed.Hints
}

// OpenRepository opens a repository for previews:
// without its keys, and without demanding signatures of work in progress.
func OpenRepository(options source.Options) (*source.Repository, error) {
	options.Keys, options.Signers = source.Keys{}, nil
	return source.Open(options)
}

// Preview is the plan of one pull request.
type Preview struct {
	Request  forge.PullRequest
	Plan     *plan.Plan
	Markdown string
}

// Plan plans the merge of a pull request into the given commit of its base branch.
// What is the pull request's own fault, such as a conflict, is a problem in the plan rather than an error.
func (p *Previewer) Plan(ctx context.Context, request forge.PullRequest, base string) (*Preview, error) {
	head, err := p.Repository.Resolve(ctx, request.HeadRef)
	if err != nil || head != request.Head {
		// A CI checkout has the commit without the ref.
		if _, byCommitErr := p.Repository.Resolve(ctx, request.Head); byCommitErr != nil {
			return nil, cmp.Or(err, ErrHeadMoved)
		}
	}
	from, err := p.Repository.Snapshot(ctx, base)
	if _, unusable := errors.AsType[*source.ProfileError](err); err != nil && !unusable {
		return nil, err
	}

	bounded, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	planned := make(chan *plan.Plan, 1)
	go func() {
		// A pull request must not be able to take the service down.
		defer func() {
			if recover() != nil {
				planned <- failure(code.UnreadableFile,
					"gitsync failed on this change; run gitsync plan on it, and report the bug")
			}
		}()
		planned <- p.planMerge(bounded, from, base, request.Head)
	}()
	var result *plan.Plan
	select {
	case result = <-planned:
	case <-bounded.Done():
		result = failure(code.LimitExceeded, fmt.Sprintf("the preview took more than %s; split the change", planTimeout))
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	result.From, result.To = base, request.Head
	heading := fmt.Sprintf("instance %s · commit %.12s", p.Instance, request.Head)
	markdown := p.marker() + report.Markdown(result, heading, p.Forge.CommentLimit()-len(p.marker()))
	return &Preview{Request: request, Plan: result, Markdown: markdown}, nil
}

func (p *Previewer) marker() string {
	return "<!-- gitsync preview: " + p.Instance + " -->\n"
}

func failure(problem, message string) *plan.Plan {
	return plan.Empty(fleet.Problem{Severity: fleet.Error, Code: problem, Message: message})
}

func (p *Previewer) planMerge(ctx context.Context, from *fleet.Snapshot, base, head string) *plan.Plan {
	merged, err := p.Repository.Merge(ctx, base, head)
	if err == nil && from == nil {
		from, err = p.Repository.Baseline(ctx, base, merged.Profile)
	}
	if conflict, ok := errors.AsType[*source.ConflictError](err); ok {
		files := strings.Join(conflict.Files, ", ")
		return failure(code.MergeConflict,
			"the pull request conflicts with its base in "+files+", so there is no merge to plan; resolve the conflict")
	}
	if unusable, ok := errors.AsType[*source.ProfileError](err); ok {
		return plan.Empty(unusable.Problems...)
	}
	if err != nil {
		return failure(code.UnreadableFile, err.Error())
	}

	var options plan.Options
	if p.CRDs != nil {
		options.CRDs = p.CRDs()
	}
	if options.CRDs == nil && merged.CRDs == nil {
		options.CRDs = from.CRDs
	}
	var hints observed.Hints
	if p.Hints != nil {
		hints = p.Hints()
	}
	return plan.Preview(from, merged, hints, options)
}

// Fails reports whether the preview's commit status is a failure.
func (p *Previewer) Fails(preview *Preview) bool {
	rollsThoughForbidden := p.FailOnRollout && preview.Plan.Rolls()
	return preview.Plan.Summary.Errors > 0 || rollsThoughForbidden
}

// Post writes the comment and the commit status, unless the pull request has moved on.
func (p *Previewer) Post(ctx context.Context, preview *Preview) error {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	request := preview.Request
	if current, err := p.Forge.PullRequest(ctx, request.Number); err != nil {
		return err
	} else if current.Head != request.Head {
		return ErrHeadMoved
	}
	status := forge.Status{
		Context: "gitsync/" + p.Instance + "/preview", State: forge.Success, Description: report.Verdict(preview.Plan),
	}
	if p.Fails(preview) {
		status.State = forge.Failure
	}
	_, err := p.Forge.Comment(ctx, request.Number, strings.TrimSpace(p.marker()), preview.Markdown)
	return errors.Join(err, p.Forge.SetStatus(ctx, request.Head, status))
}
