// Package golden holds only tests. Its testdata has databases as each released format wrote them,
// and the tests check all of their contents. They are never regenerated.
package golden
