package sstable

import (
	"cmp"
	"io"

	"github.com/tidemark/tidemark/internal/base"
	"github.com/tidemark/tidemark/internal/cache"
)

// Open reads the footer of an sstable of that size. name is for errors, and blocks may be nil.
// The reader holds nothing that must be closed, and does not close the file.
func Open(file io.ReaderAt, size int64, name string, blocks *Cache) (*Reader, error) {
	r := &Reader{file: file, name: cmp.Or(name, "the sstable"), cache: blocks}
	last, section, err := r.readSection(size)
	if err != nil {
		return nil, err
	}
	if last.version == versionGuided {
		err = r.openGuided(last.sectionOffset, section)
	} else {
		err = r.openPlain(last, section)
	}
	if err != nil {
		return nil, err
	}
	r.props.Bytes = size
	r.pieceSlots = make([]cache.Slot[piece], len(r.guide.pieces))
	r.pageSlots = make([]cache.Slot[filterPage], len(r.guide.pageCRCs))
	return r, nil
}

// readSection reads the footer that ends at end, and the section before it.
func (r *Reader) readSection(end int64) (footer, []byte, error) {
	f, err := r.readFooter(end)
	if err != nil {
		return footer{}, nil, err
	}
	section := make([]byte, end-footerBytes-f.sectionOffset)
	return f, section, r.readChecked(section, f.sectionOffset, f.sectionCRC)
}

// openPlain makes the guide that the sstable lacks, so that the meta section need not stay in memory.
func (r *Reader) openPlain(f footer, meta []byte) error {
	stored, ok := appendGuide(nil, meta)
	if !ok || !r.useGuide(f, f.sectionOffset+int64(len(meta)), stored) {
		return r.badMeta(f.sectionOffset)
	}
	return r.useHead(append([]byte(nil), meta[:r.guide.headBytes]...))
}

func (r *Reader) openGuided(guideOffset int64, stored []byte) error {
	f, err := r.readFooter(guideOffset)
	if err != nil {
		return err
	}
	if f.version == versionGuided || !r.useGuide(f, guideOffset-footerBytes, stored) {
		return r.badMeta(guideOffset)
	}
	head := make([]byte, r.guide.headBytes)
	if err := r.readChecked(head, r.metaOffset, r.guide.headCRC); err != nil {
		return err
	}
	return r.useHead(head)
}

func (r *Reader) useGuide(f footer, metaEnd int64, stored []byte) bool {
	r.metaOffset, r.metaEnd = f.sectionOffset, metaEnd
	r.props.Checksum = f.sectionCRC
	return r.guide.parse(stored, r.metaOffset, int(metaEnd-r.metaOffset))
}

func (r *Reader) useHead(stored []byte) error {
	d := base.Decoder{Rest: stored}
	r.parseHead(&d)
	if !d.Done() || r.blocks != r.guide.start(len(r.guide.pieces)).blockEnd {
		return r.badMeta(r.metaOffset)
	}
	return nil
}

// readChecked fills dst with a part of the meta section or the guide.
func (r *Reader) readChecked(dst []byte, offset int64, crc uint32) error {
	if err := base.ReadAt(r.file, r.name, dst, offset); err != nil {
		return err
	}
	if base.Checksum(0, dst) != crc {
		return r.badMeta(offset)
	}
	return nil
}

func (r *Reader) badMeta(offset int64) error {
	return base.Corrupt(r.name, offset, "bad sstable index")
}
