package report_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/gitsync-hcp/gitsync/internal/output/report"
)

func TestAnErrorStaysText(t *testing.T) {
	var out strings.Builder
	report.Error(&out, "gitsync:", errors.New("clusters/\x1b]0;title\x07\n\n::error::forged\r\u202e: too deep"))
	want := "gitsync: clusters/\ufffd]0;title\ufffd\ngitsync: ::error::forged\ufffd\ufffd: too deep\n"
	if out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
