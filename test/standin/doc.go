// Package standin is the one model of HyperShift in the tests: the operator, the control planes and Cluster API, none
// of which can run without a cloud. It is as awkward as the real controllers were seen to be, so that what they report
// is often stale or at odds. It shares no code with gitsync's rules, so that a test can disagree with gitsync.
//
//	a simulation ─▶ Step, Settle ─▶ Model: Controllers, and the truth ─▶ Server ─▶ Memory
//	a test ─▶ Start ─▶ a timer ─────▶ about machines, pods and etcd                APIServer
//
// A Controller takes one small step, and the caller chooses the order. The model has no goroutine and reads no clock,
// so the same steps always give the same result, and Clone lets a test try what would happen next.
//
// The exported fields of Cluster, Pool, Machine and Pod are the truth, whatever the objects say. Oracles read them,
// and live with their simulations. Options choose between behaviours, and faults.go has what can go wrong.
//
// To add a behaviour, edit the controller that it belongs to, or add a row to Controllers. A controller reads time only
// through hasPassed, and keeps its state in plain values that Clone copies.
package standin
