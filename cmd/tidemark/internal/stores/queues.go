package stores

import (
	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
)

// Queues is a consume queue store.
var Queues = &Kind{
	Name:             "cq",
	Noun:             "consume queue store",
	Lister:           "cq queues",
	Open:             opener(OpenQueues),
	StopsAtWALDamage: true,
	Mend:             mendQueues,
	Advice:           adviseOnQueues,
}

// OpenQueues opens a consume queue store.
func OpenQueues(dir string, engine lsm.Options) (*cq.Store, error) {
	return cq.Open(dir, &cq.Options{Engine: engine})
}

func adviseOnQueues(loss Loss) string {
	if len(loss.Families) == 0 {
		return "It stops earlier in the commit log; 'tidemark cq index' brings it up to date."
	}
	return "Any queue may start late, end early or be missing.\n" +
		"'tidemark cq index --rebuild' fills it again from the commit log."
}
