//go:build !race && !poison

package offheap

const poisonFreed = false
