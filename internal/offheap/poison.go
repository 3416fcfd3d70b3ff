//go:build race || poison

package offheap

// poisonFreed overwrites freed memory, so that a test which reads it fails.
const poisonFreed = true
