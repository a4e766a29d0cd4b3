// Package sim looks for a sequence of commits, hand edits and faults that makes gitsync break a promise.
//
// A History is a list of plain steps. A world plays it against a backend, beside the model of HyperShift, and an
// oracle checks the promises after each step:
//
//	History ─▶ world ─▶ backend: in memory for volume, or a real API server and the built binary for truth
//	             ├────▶ operator: steps package standin, the model, in strides that end where a status misleads
//	             └────▶ oracle: judges the model's truth and the requests that gitsync made
//
// The model and the oracle share no code with internal/model/hypershift, the planner or the guard, so a mistake
// there cannot hide itself. Every step can be taken in any state, so any part of a history is a history too.
// In memory, a history always gives the same result.
//
// Package rotation plays the same model with real delivery: boot payloads, pods and Nodes.
package sim
