package dataset

import "sync"

// The size of a message's body, and of a publish and a read in messages.
const (
	BodyBytes     = 1 << 10
	BatchMessages = 60
	ReadMessages  = 32
)

// bodies is made on first use, so that the other workloads do not hold its memory.
var bodies = sync.OnceValue(func() pool { return newPoolOf(BodyBytes, BodyBytes) })

// Body returns the body of a message, which does not compress. The caller must not change it.
func Body(queue int, offset int64) []byte {
	return bodies().item(hash(uint64(queue))>>1 + uint64(offset))
}
