//go:build !jetstream

package engine

import "errors"

func openJetStream(Config) (Messages, error) {
	return nil, errors.New("this program was built without the jetstream tag")
}
