package pgtest

import (
	"os"
	"syscall"
)

// nobody owns the server of a test that runs as root, which PostgreSQL refuses to be.
const nobody = 65534

// serverAttributes hands dir to the server's user, and makes the server end with a test that dies.
func serverAttributes(dir string) (*syscall.SysProcAttr, error) {
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Geteuid() != 0 {
		return attributes, nil
	}
	attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	return attributes, os.Chown(dir, nobody, nobody)
}
