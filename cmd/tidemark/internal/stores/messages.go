package stores

import (
	"context"
	"errors"
	"slices"

	"github.com/tidemark/tidemark/lsm"
	"github.com/tidemark/tidemark/mq"
)

// Messages is a message store: a consume queue store that holds the messages too.
var Messages = &Kind{
	Name:             "mq",
	Noun:             "message store",
	Lister:           "mq queues",
	Open:             asAny(OpenMessages),
	StopsAtWALDamage: true,
	Mend:             mendMessages,
	Advice:           adviseOnMessages,
	application:      "cq",
	marker:           ownPrefix + "mq.bodies",
	ownName:          func(string) (string, bool) { return "", false },
}

// OpenMessages opens a message store, with no retention.
func OpenMessages(f Folder, engine lsm.Options) (*mq.Store, error) {
	return mq.Open(f.Dir, &mq.Options{Engine: engine})
}

func mendMessages(ctx context.Context, f Folder, scratch string, loss Loss) (mended Mended, err error) {
	mended, err = mendQueues(ctx, f, scratch, loss)
	if err != nil {
		return mended, err
	}
	store, err := mq.Open(mended.Dir, nil)
	if err != nil {
		return mended, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	mended.LostMessages, err = store.Mend(ctx)
	if err == nil && mended.Dir != f.Dir {
		err = store.Compact(ctx) // The bodies were copied without their stamps, which retention needs.
	}
	return mended, errors.Join(err, store.Flush())
}

func adviseOnMessages(loss Loss) string {
	if len(loss.Families) == 0 {
		return "It lacks the newest writes: messages, and the positions that were committed after them."
	}
	advice := "Reads pass over the lost messages. Delayed messages may be lost, and positions may be earlier."
	if slices.ContainsFunc(loss.Families, isIndexFamily) {
		advice += "\nAny queue may start late, end early or be missing."
	}
	return advice
}
