// Package rotation looks for a history in which gitsync says that a credential may be revoked while something
// still holds it.
//
// It runs the real pass, delivery and verdict in memory, against the model of HyperShift:
//
//	History ─▶ world ─▶ git:        commits that rotate, rename, revert, pause, roll and set stages
//	             ├────▶ gitsync:    passes and deliveries, with failed writes and kills
//	             ├────▶ hyperShift: gives package standin's controllers their turns by the dice, and can stall them
//	             └────▶ oracle:     knows what every holder really has
//
// The oracle revokes every earlier login, certificate and key that the source no longer has,
// the moment that gitsync says yes. It checks six promises:
//
//  1. Nothing holds revoked content, then or later, even once every pool is scaled and ignition-server restarted.
//     There is no yes while Git's content is held back.
//  2. No rollout that gitsync starts makes a machine from a stale payload.
//  3. gitsync never restarts ignition-server into a state in which a pool cannot boot.
//  4. A fleet in good order reaches yes.
//  5. No key that etcd's data is encrypted with is deleted or called revocable.
//  6. No pool of a later stage gets a change before the canary has rolled it out and soaked.
//
// The model and the oracle share no code with internal/model/hypershift. Every step can be taken in any state,
// so any part of a history is a history too, and a history always gives the same result.
package rotation
