package catalog

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"

	"pawl/pkg/engine"
)

// OnDelete calls listener with a deleted or replaced policy as it last was, even if no Set ever held that version, and
// before any Set that lacks it. It must not block.
func (c *Catalog) OnDelete(listener func(last *engine.Policy)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.farewells = append(c.farewells, listener)
}

func (c *Catalog) handler(watch kindWatch, changed func()) cache.ResourceEventHandler {
	apply := func(before, after any) {
		if tombstone, ok := before.(cache.DeletedFinalStateUnknown); ok {
			before = tombstone.Obj
		}
		if !watch.Exception {
			old, _ := before.(*unstructured.Unstructured)
			current, _ := after.(*unstructured.Unstructured)
			c.replace(watch, old, current)
		}
		changed()
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc: func(item any) { apply(nil, item) }, UpdateFunc: apply, DeleteFunc: func(item any) { apply(item, nil) },
	}
}

// replace records one event. Either object may be nil.
func (c *Catalog) replace(watch kindWatch, old, current *unstructured.Unstructured) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old != nil && (current == nil || current.GetUID() != old.GetUID()) {
		delete(c.objects, watch.ref(old))
		for _, listener := range c.farewells {
			if last, err := c.languages.Compile(unpack(old, "spec"), nil); err == nil {
				listener(last)
			}
		}
	}
	if current != nil {
		c.objects[watch.ref(current)] = current
	}
}
