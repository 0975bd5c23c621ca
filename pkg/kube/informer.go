package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

// Watch describes an informer. Only Resource is required.
type Watch struct {
	Resource        schema.GroupVersionResource
	Namespace, Name string
	Labels          string // a label selector
	// MetadataOnly caches *metav1.PartialObjectMetadata in place of *unstructured.Unstructured. Their last-applied
	// annotation is dropped, since it repeats the whole object, a Secret's values included.
	MetadataOnly bool
	// NoStatus drops the status of whole objects.
	NoStatus bool
	// Trim, if set, drops from each whole object what nobody reads, before it is cached. It may see an object twice.
	Trim func(*unstructured.Unstructured)
	// PageSize, if set, is the most whole objects that are held untrimmed while they are listed.
	PageSize int64
	// Optional treats a resource that is not served as empty, so that the informer syncs all the same.
	Optional bool
	Indexers cache.Indexers
}

// Informer returns an informer that has not been started. Its objects lack managedFields, which an update leaves as
// they are. To stop it, end the context given to RunWithContext.
func (c *Clients) Informer(w Watch) cache.SharedIndexInformer {
	narrow := func(options metav1.ListOptions) metav1.ListOptions {
		options.LabelSelector = w.Labels
		if w.Name != "" {
			options.FieldSelector = fields.OneTermEqualSelector("metadata.name", w.Name).String()
		}
		return options
	}
	whole, partial := c.Dynamic.Resource(w.Resource).Namespace(w.Namespace), c.Metadata.Resource(w.Resource).Namespace(w.Namespace)
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (list runtime.Object, err error) {
			switch {
			case w.MetadataOnly:
				list, err = partial.List(ctx, narrow(options))
			case w.PageSize > 0:
				list, err = w.listTrimmed(ctx, whole, narrow(metav1.ListOptions{}))
			default:
				list, err = whole.List(ctx, narrow(options))
			}
			if w.Optional && apierrors.IsNotFound(err) {
				return &unstructured.UnstructuredList{}, nil
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			if w.MetadataOnly {
				return partial.Watch(ctx, narrow(options))
			}
			return whole.Watch(ctx, narrow(options))
		},
	}
	var example runtime.Object = &unstructured.Unstructured{}
	if w.MetadataOnly {
		example = &metav1.PartialObjectMetadata{}
	}
	if w.Indexers == nil {
		w.Indexers = cache.Indexers{}
	}
	informer := cache.NewSharedIndexInformerWithOptions(source, example, cache.SharedIndexInformerOptions{Indexers: w.Indexers, ObjectDescription: w.Resource.String()})
	_ = informer.SetTransform(w.trim) // fails only once the informer has started
	return informer
}

// listTrimmed serves an API server that cannot stream its objects to a new watch. An informer would ask it for them all
// in one reply, and trim them only once all are decoded.
func (w Watch) listTrimmed(ctx context.Context, resource dynamic.ResourceInterface, options metav1.ListOptions) (runtime.Object, error) {
	pages := pager.ListPager{PageSize: w.PageSize, PageFn: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := resource.List(ctx, options)
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			_, _ = w.trim(&page.Items[i]) // it never fails
		}
		return page, nil
	}}
	list, _, err := pages.List(ctx, options)
	return list, err
}

func (w Watch) trim(item any) (any, error) {
	switch object := item.(type) {
	case *metav1.PartialObjectMetadata:
		object.ManagedFields = nil
		delete(object.Annotations, corev1.LastAppliedConfigAnnotation)
	case *unstructured.Unstructured:
		object.SetManagedFields(nil)
		if w.NoStatus {
			delete(object.Object, "status")
		}
		if w.Trim != nil {
			w.Trim(object)
		}
	}
	return item, nil
}

// OnChange calls changed with each object that is added, updated or deleted. If an update replaces an object with
// another of the same name, it is called for both. The result says when the initial objects have been delivered.
func OnChange(informer cache.SharedIndexInformer, changed func(metav1.Object)) cache.InformerSynced {
	notify := func(item any) {
		if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		if object, ok := item.(metav1.Object); ok {
			changed(object)
		}
	}
	registration, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: notify, DeleteFunc: notify,
		UpdateFunc: func(before, after any) {
			if before.(metav1.Object).GetUID() != after.(metav1.Object).GetUID() {
				notify(before)
			}
			notify(after)
		},
	})
	if err != nil { // the informer has stopped, so nothing will ever be delivered
		return func() bool { return false }
	}
	return registration.HasSynced
}

// Cached converts an object in the informer's cache to T. If there is none, it returns an empty T and false.
func Cached[T any](informer cache.SharedIndexInformer, namespace, name string) (*T, bool, error) {
	item, found, err := informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
	if err != nil || !found {
		return new(T), false, err
	}
	value, err := As[T](item.(*unstructured.Unstructured))
	return value, true, err
}

// As converts an object to a T.
func As[T any](object *unstructured.Unstructured) (*T, error) {
	value := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, value); err != nil {
		return nil, fmt.Errorf("read %s %s: %w", object.GetKind(), cache.MetaObjectToName(object), err)
	}
	return value, nil
}
