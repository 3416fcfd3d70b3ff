package stores

import (
	"context"
	"slices"
	"strings"

	"github.com/tidemark/tidemark/cq"
	"github.com/tidemark/tidemark/lsm"
)

// Queues is a consume queue store.
var Queues = &Kind{
	Name:             "cq",
	Noun:             "consume queue store",
	Lister:           "cq queues",
	Open:             openWithOwnFamilies,
	StopsAtWALDamage: true,
	Mend:             mendQueues,
	Advice:           adviseOnQueues,
	application:      "cq",
	ownName:          cutOwnPrefix,
}

// OpenQueues opens a consume queue store.
func OpenQueues(f Folder, engine lsm.Options) (*cq.Store, error) {
	return cq.Open(f.Dir, &cq.Options{Engine: engine})
}

func openWithOwnFamilies(f Folder, engine lsm.Options) (Database, error) {
	store, err := OpenQueues(f, engine)
	return withOwnFamilies{store}, err
}

// withOwnFamilies compacts the program's own families too, which [cq.Store.Compact] leaves alone.
type withOwnFamilies struct{ *cq.Store }

func (s withOwnFamilies) Compact(ctx context.Context) error {
	if err := s.Store.Compact(ctx); err != nil {
		return err
	}
	return compactFamilies(ctx, s.Families(), s.Family)
}

func adviseOnQueues(loss Loss) string {
	switch {
	case slices.ContainsFunc(loss.Families, isIndexFamily):
		return "Any queue may start late, end early or be missing.\n" +
			"'tidemark cq index --rebuild' fills it again from the commit log."
	case !loss.Newest:
		return "The queues are whole; the program's own families lack what is listed above."
	}
	return "It stops earlier in the commit log; 'tidemark cq index' brings it up to date."
}

func isIndexFamily(family string) bool { return !strings.HasPrefix(family, ownPrefix) }
