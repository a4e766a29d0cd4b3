package released_test

import (
	"testing"

	"github.com/gitsync-hcp/gitsync/pkg/apply"
	"github.com/gitsync-hcp/gitsync/pkg/fleet"
	"github.com/gitsync-hcp/gitsync/pkg/plan"
	"github.com/gitsync-hcp/gitsync/pkg/source"
)

func TestConstantsKeepTheirTypesAndValues(t *testing.T) {
	for name, constant := range map[string]struct{ got, want any }{
		"apply.CommitsAndDrift": {apply.CommitsAndDrift, apply.Scope(0)},
		"apply.CommitsOnly":     {apply.CommitsOnly, apply.Scope(1)},
		"apply.DriftOnly":       {apply.DriftOnly, apply.Scope(2)},
		"fleet.Error":           {fleet.Error, fleet.Severity("error")},
		"fleet.Warning":         {fleet.Warning, fleet.Severity("warning")},
		"plan.Aliased":          {plan.Aliased, plan.Effect("alias")},
		"plan.Approval":         {plan.Approval, plan.When("approval")},
		"plan.Blocked":          {plan.Blocked, plan.When("blocked")},
		"plan.ControlPlane":     {plan.ControlPlane, plan.When("control-plane")},
		"plan.Create":           {plan.Create, plan.Action("create")},
		"plan.Delete":           {plan.Delete, plan.Action("delete")},
		"plan.FormatVersion":    {plan.FormatVersion, 1},
		"plan.Halted":           {plan.Halted, plan.When("halted")},
		"plan.InPlace":          {plan.InPlace, plan.Effect("in-place")},
		"plan.NoEffect":         {plan.NoEffect, plan.Effect("none")},
		"plan.None":             {plan.None, plan.Action("none")},
		"plan.Now":              {plan.Now, plan.When("now")},
		"plan.Patch":            {plan.Patch, plan.Action("patch")},
		"plan.Reboot":           {plan.Reboot, plan.Action("reboot")},
		"plan.Replace":          {plan.Replace, plan.Action("replace")},
		"plan.Rolling":          {plan.Rolling, plan.Effect("rollout")},
		"plan.Slot":             {plan.Slot, plan.When("slot")},
		"plan.Update":           {plan.Update, plan.Action("update")},
		"plan.Window":           {plan.Window, plan.When("window")},
		"plan.Withheld":         {plan.Withheld, plan.Effect("withheld")},
		"source.ProfileFile":    {source.ProfileFile, "gitsync.yaml"},
	} {
		if constant.got != constant.want {
			t.Errorf("%s is %T(%v), want %T(%v)", name, constant.got, constant.got, constant.want, constant.want)
		}
	}
}
