// Package api holds only a test. It compares the exported names of every public package with
// api.txt in the repository's root, so that none is removed or changed by accident.
package api
