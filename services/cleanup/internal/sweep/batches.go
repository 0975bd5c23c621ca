package sweep

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"pawl/internal/cleanup/selection"
	"pawl/internal/fair"
	"pawl/internal/jsonsize"
	"pawl/internal/paging"
	"pawl/pkg/engine/jmespath"
	"pawl/pkg/kube"
)

const (
	// A batch ends at whichever of these it reaches first.
	batchSize, batchBytes = 100, 2 << 20
	// mostOpen is how many lists of one namespace may be open while their batches are used, which keeps a page in memory. As
	// many again are kept for lists of all namespaces, which would take the most portions.
	mostOpen = 4
	// The other runs share portionsBytes for the objects that they have read, and read up to portionBytes at a time.
	portionsBytes, portionBytes = 48 << 20, 4 << 20
)

var (
	// openLists are by whether the list is of one namespace. The others count as one tenant, which gets half of its pool.
	openLists = map[bool]*fair.Pool{true: fair.NewPool(fair.Limits{Capacity: mostOpen}), false: fair.NewPool(fair.Limits{Capacity: 2 * mostOpen})}
	portions  = fair.NewPool(fair.Limits{Capacity: portionsBytes, Overdraft: true})
)

// batcher cuts objects into batches.
type batcher struct {
	use   func([]unstructured.Unstructured) error
	batch []unstructured.Unstructured
	bytes int
}

func (b *batcher) add(object *unstructured.Unstructured) error {
	b.batch, b.bytes = append(b.batch, *object), b.bytes+jmespath.Size(object.Object)
	if len(b.batch) < batchSize && b.bytes < batchBytes {
		return nil
	}
	return b.flush()
}

func (b *batcher) flush() error {
	full := b.batch
	if b.batch, b.bytes = nil, 0; len(full) == 0 {
		return nil
	}
	return b.use(full)
}

// inBatches lists the objects of a place. It stops at the first error.
//
// A batch may wait for its lookups for any time, so the runs that have a list open may never close it. No run waits for
// them: it reads a portion that it has room for, uses that once the list has ended, and lists again for the rest.
func inBatches(ctx context.Context, clients *kube.Clients, place selection.Place, use func([]unstructured.Unstructured) error) error {
	open, room, batches := openLists[place.Namespace != ""].Claim(place.Namespace), portions.Claim(place.Namespace), batcher{use: use}
	defer open.Release()
	defer room.Release()
	p := portion{room: room}
	var left map[cache.ObjectName]bool // nil for all
	for {
		visit := p.add
		if open.TryTake(1) {
			visit = batches.add
		}
		err := paging.Each(ctx, clients, place.Resource.GVR(), place.Namespace, func(object *unstructured.Unstructured) error {
			if left != nil && !left[cache.MetaObjectToName(object)] {
				return nil
			}
			return visit(object)
		})
		for i := 0; i < len(p.objects) && err == nil; i++ {
			err = batches.add(p.objects[i])
		}
		if err == nil {
			err = batches.flush()
		}
		if err != nil || len(p.left) == 0 {
			return err
		}
		left, p = p.left, portion{room: room, paid: p.next}
		room.Release()
		resume := fair.Pause(ctx)
		err = room.Take(ctx, p.paid)
		if resume(); err != nil {
			return err
		}
	}
}

// portion is the first objects of a list, and the names of the others.
type portion struct {
	room *fair.Claim
	// paid is what room holds, and bytes what objects need.
	paid, bytes int64
	objects     []*unstructured.Unstructured
	left        map[cache.ObjectName]bool
	// next is the size of the first object that was left.
	next int64
}

func (p *portion) add(object *unstructured.Unstructured) error {
	if p.left == nil {
		size := jsonsize.Of(object.Object)
		if p.bytes < portionBytes && p.room.TryTake(p.bytes+size-p.paid) {
			p.objects, p.bytes = append(p.objects, object), p.bytes+size
			p.paid = max(p.paid, p.bytes)
			return nil
		}
		p.left, p.next = map[cache.ObjectName]bool{}, size
	}
	p.left[cache.MetaObjectToName(object)] = true
	return nil
}
