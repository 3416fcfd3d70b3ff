// Package scaling runs random shapes of workload at a size and at ten times that size, and checks that
// space, reads, writes, files and heap follow the live data. It counts, and times nothing.
//
// TIDEMARK_SEED draws other shapes, and TIDEMARK_LONG=1 draws more of them.
package scaling
