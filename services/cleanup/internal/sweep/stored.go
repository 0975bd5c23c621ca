package sweep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"pawl/internal/cleanup"
	"pawl/internal/paging"
	"pawl/pkg/engine"
	"pawl/pkg/languages"
	"pawl/services/cleanup/internal/lanes"
	"pawl/services/cleanup/internal/remove"
)

// errSuperseded ends a run whose policy or exceptions have changed, or that another leader has finished.
var errSuperseded = errors.New("the policy has changed since its run began")

var exceptions = schema.GroupVersionResource{Group: "policies.kyverno.io", Version: "v1beta1", Resource: "policyexceptions"}

// stored is a policy with its exceptions, as the API server has them.
type stored struct {
	object     *unstructured.Unstructured
	exceptions []engine.Object
}

func (s *Scheduler) client(policy *engine.Policy) dynamic.ResourceInterface {
	return s.Clients.Dynamic.Resource(policy.Resource).Namespace(policy.Namespace)
}

// read asks the API server. A cache could lack the edit or the exception that was made a moment ago to keep an object.
func (s *Scheduler) read(ctx context.Context, policy *engine.Policy) (live stored, err error) {
	ctx, cancel := context.WithTimeout(ctx, remove.Timeout)
	defer cancel()
	if live.object, err = s.client(policy).Get(ctx, policy.Name, metav1.GetOptions{}); err != nil {
		return live, fmt.Errorf("read %s: %w", policy.Ref, err)
	}
	if policy.Resource.Group != exceptions.Group { // the classic kinds take none
		return live, nil
	}
	for _, namespace := range s.exceptionNamespaces() {
		err := paging.Each(ctx, s.Clients, exceptions, namespace, func(exception *unstructured.Unstructured) error {
			if s.Catalog.HonoursExceptionsIn(exception.GetNamespace()) && mentions(exception, policy.Name) {
				// One that is faulty counts too, and stops the policy.
				if named, _, _ := languages.All.Exception(exception.Object); slices.Contains(named, policy.Ref) {
					live.exceptions = append(live.exceptions, exception.Object)
				}
			}
			return nil
		})
		if err != nil {
			return live, err
		}
	}
	return live, nil
}

// exceptionNamespaces are those to list, or "" for all. The list is read before each batch, so a namespace whose exceptions
// do not count should have no way to lengthen it.
func (s *Scheduler) exceptionNamespaces() []string {
	const mostLists = 8
	names := slices.Compact(slices.Sorted(slices.Values(append([]string{s.Namespace}, s.Config().ExceptionNamespaces...))))
	invalid := func(name string) bool { return len(validation.IsDNS1123Label(name)) > 0 } // as a wildcard is
	if len(names) > mostLists || slices.ContainsFunc(names, invalid) {
		return []string{""}
	}
	return names
}

// mentions spares compiling the exceptions that cannot be for a policy.
func mentions(exception *unstructured.Unstructured, policy string) bool {
	refs, _, _ := unstructured.NestedFieldNoCopy(exception.Object, "spec", "policyRefs")
	return strings.Contains(fmt.Sprint(refs), policy)
}

// update changes the record of a policy whose last run is still the given one. It writes nothing if nothing changed.
func (s *Scheduler) update(ctx context.Context, policy *engine.Policy, last metav1.Time, change func(*cleanup.Record)) error {
	defer lanes.Writing(ctx)()
	ctx, cancel := context.WithTimeout(ctx, remove.Timeout)
	defer cancel()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object, err := s.client(policy).Get(ctx, policy.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		record := cleanup.RecordOf(object.Object)
		if object.GetUID() != policy.UID || !record.Last.Equal(&last) {
			return errSuperseded
		}
		before := record
		if change(&record); equality.Semantic.DeepEqual(before, record) {
			return nil
		}
		status, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&record)
		if err != nil {
			return err
		}
		others, _ := object.Object["status"].(engine.Object)
		maps.DeleteFunc(others, func(field string, _ any) bool { return slices.Contains(cleanup.RecordFields, field) })
		maps.Copy(status, others)
		object.Object["status"] = status
		_, err = s.client(policy).UpdateStatus(ctx, object, metav1.UpdateOptions{})
		return err
	})
}
