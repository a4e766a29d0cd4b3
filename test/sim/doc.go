// Package sim looks for a sequence of commits, hand edits and faults that makes gitsync break a promise.
//
// A History is a list of plain steps. A world plays it against a backend, beside a stand-in for the operator, and an
// oracle checks the promises after each step:
//
//	History ─▶ world ─▶ backend: in memory for volume, or a real API server and the built binary for truth
//	             ├────▶ operator: what HyperShift would do with the objects
//	             └────▶ oracle: judges what the operator did and the requests that gitsync made
//
// The operator and the oracle share no code with internal/model/hypershift, the planner or the guard, so a mistake there
// cannot hide itself. Every step can be taken in any state, so any part of a history is a history too.
// In memory, a history always gives the same result.
//
// Package rotation simulates what follows a pass: copies, boot payloads and Nodes.
package sim
