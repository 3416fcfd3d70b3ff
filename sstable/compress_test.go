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
		if c.compress(noise, false) != nil || c.compress(text, false) == nil {
			t.Fatal("noise between other blocks stopped compression, or was compressed")
		}
	}
	for range maxFruitlessBytes/len(noise) + 1 {
		c.compress(noise, false)
	}
	skipped := 0
	for c.compress(text, false) == nil {
		if skipped += len(text); skipped > maxBytesPerSample {
			t.Fatal("compression never resumed")
		}
	}
	if skipped == 0 || c.compress(text, false) == nil {
		t.Fatalf("skipped %d bytes, or did not go on after a good sample", skipped)
	}
}

func TestOneLargeValueIsJudgedByItsMiddle(t *testing.T) {
	random := []byte(noise(rand.New(rand.NewPCG(1, 1)), 8*probeBytes))
	if c := new(compressor); c.compress(random, true) != nil || cap(c.room) > 2*probeBytes {
		t.Errorf("noise was compressed, or was tried whole in %d bytes", cap(c.room))
	}
	if new(compressor).compress(make([]byte, len(random)), true) == nil {
		t.Error("zeros were not compressed")
	}
}
