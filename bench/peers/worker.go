package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/tidemark/tidemark/bench/peers/internal/engine"
	"github.com/tidemark/tidemark/bench/peers/internal/results"
	"github.com/tidemark/tidemark/bench/peers/internal/workload"
)

// jobVariable holds an order as JSON. It makes this program a worker, which prints one result and exits.
const jobVariable = "TIDEMARK_PEERS_JOB"

type order struct {
	workload.Job
	Dir                     string
	CPUProfile, HeapProfile string // where to write each, if anywhere
}

func workerMain(orderText string) int {
	if err := work(orderText); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func work(orderText string) error {
	var o order
	if err := json.Unmarshal([]byte(orderText), &o); err != nil {
		return fmt.Errorf("%s: %w", jobVariable, err)
	}
	result := results.Result{Job: o.Job, Version: engine.Version(o.Engine)}
	err := withCPUProfile(o.CPUProfile, func() error {
		return withHeapProfile(o.HeapProfile, func() (err error) {
			result.Outcome, err = o.Run(o.Dir)
			return err
		})
	})
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}
