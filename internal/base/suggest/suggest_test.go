package suggest

import "testing"

func TestRemedy(t *testing.T) {
	known := []string{"rollouts", "roots", "kind"}
	for name, want := range map[string]string{
		"root":     `did you mean "roots"?`,
		"Rollout":  `did you mean "rollouts"?`,
		"KIND":     `did you mean "kind"?`,
		"schedule": "use one of kind, rollouts, roots",
		"":         "use one of kind, rollouts, roots",
	} {
		if got := Remedy(name, known); got != want {
			t.Errorf("%q: got %s, want %s", name, got, want)
		}
	}
	if got := Remedy("a", nil); got != "remove it" {
		t.Errorf("with nothing known: got %s", got)
	}
}
