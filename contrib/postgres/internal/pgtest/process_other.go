//go:build !linux

package pgtest

import "syscall"

func serverAttributes(string) (*syscall.SysProcAttr, error) { return nil, nil }
