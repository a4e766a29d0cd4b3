// Package released holds the API of pkg/ to what commit 2dac207 released. Its tests are written as a program outside
// this module would be: they import nothing internal.
//
// If they stop compiling, so do other people's programs. Restore the API; do not change the tests to fit.
package released
