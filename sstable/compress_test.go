package sstable

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestCompressionResumesAfterNoise(t *testing.T) {
	noise, text := make([]byte, targetBlockBytes), bytes.Repeat([]byte("tide"), targetBlockBytes/4)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	var c compressor
	for range 100 {
		if c.compress(noise) != nil || c.compress(text) == nil {
			t.Fatal("noise between other blocks stopped compression, or was compressed")
		}
	}
	for range maxFruitlessBytes/len(noise) + 1 {
		c.compress(noise)
	}
	skipped := 0
	for c.compress(text) == nil {
		if skipped += len(text); skipped > bytesPerSample {
			t.Fatal("compression never resumed")
		}
	}
	if skipped == 0 || c.compress(text) == nil {
		t.Fatalf("skipped %d bytes, or did not go on after a good sample", skipped)
	}
}
