// Package bench holds the Go benchmarks of the engine and its two stores. They use only the public API and check
// what they read. Give those that write a fixed count, since their cost depends on the size:
//
//	go test ./bench -run '^$' -bench 'QueueAppend/queues=1000$' -benchtime 5000000x -cpuprofile cpu.prof
//	go tool pprof -tagfocus=timed cpu.prof                   # without the loading and the background work
//	go test ./bench -run '^$' -bench . -benchtime 1x -short  # only checks that they all work
//
// The module in bench/peers runs the same workloads beside other engines.
package bench
