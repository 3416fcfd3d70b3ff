// Package crash holds the tests that cut the power, fail the disk, kill the process and damage
// the files under lsm, cq, binlog, mq and table. It has no code but tests.
//
// All of them share one oracle. A model turns a seed into a script: a list of steps, and the facts that
// a store must show after each. While the script runs, a window says which steps are certain and which
// have begun. Whatever happens to the store, its facts must be those of one point in the window. That one
// rule covers lost writes, half-applied batches, writes out of order and data that comes back. The script
// then goes on from that point, so the recovered store is tested as hard as the first.
//
// A seed fixes the script and the options, but not the timing of background jobs, so a failure may take
// a few runs to show again. TIDEMARK_SEED sets the first seed, and TIDEMARK_LONG=1 selects the long form.
package crash
