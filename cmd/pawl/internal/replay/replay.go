// Package replay answers a rule's reads as they were answered when a request was recorded, and from the cluster as it is
// now where the log has no answer.
package replay

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/lru"

	"pawl/internal/decisions"
	"pawl/internal/reads"
	"pawl/internal/safeerr"
	"pawl/pkg/engine"
)

const (
	// Window is how long after its recording the calls for a write may come.
	Window = time.Minute
	// ClockSkew is how long before its recording they may seem to come, on another replica.
	ClockSkew = 2 * time.Second

	cachedAnswers = 1024
)

type answer func() (reads.Answer, error)

// call is the lookups of one webhook call.
type call struct {
	at      time.Time
	lookups []*decisions.Lookup
}

// Lookups holds the recorded lookups of many writes. Once they are all added, it is safe for concurrent use.
type Lookups struct {
	live    reads.Source
	byWrite map[string][]call
	// distinct stores an answer once, however many calls got it.
	distinct map[[2]string]*decisions.Lookup
	answers  *lru.Cache // of answer, by *decisions.Lookup or by the key of a live query
}

// New returns Lookups that fall back on live.
func New(live reads.Source) *Lookups {
	return &Lookups{live: live, byWrite: map[string][]call{}, distinct: map[[2]string]*decisions.Lookup{}, answers: lru.New(cachedAnswers)}
}

// Add takes a record of lookups.
func (l *Lookups) Add(record decisions.Record) {
	made := call{at: record.Time}
	for _, lookup := range record.Lookups {
		key := [2]string{lookup.Query, string(lookup.Answer)}
		if l.distinct[key] == nil {
			l.distinct[key] = &lookup
		}
		made.lookups = append(made.lookups, l.distinct[key])
	}
	l.byWrite[record.Write] = append(l.byWrite[record.Write], made)
}

// find returns the first answer that followed the request, or else one that only just preceded it.
func (l *Lookups) find(record *decisions.Record, query string) (found *decisions.Lookup) {
	best := 2 * Window
	for _, made := range l.byWrite[record.Write] {
		after := made.at.Sub(record.Time)
		if after < -ClockSkew || after > Window {
			continue
		} else if after < 0 {
			after = Window - after
		}
		for _, lookup := range made.lookups {
			if lookup.Query == query && after < best {
				found, best = lookup, after
			}
		}
	}
	return found
}

func (l *Lookups) once(key any, read answer) (reads.Answer, error) {
	cached, ok := l.answers.Get(key)
	if !ok {
		cached = answer(sync.OnceValues(read))
		l.answers.Add(key, cached)
	}
	return cached.(answer)()
}

// Source is the world of one request. It implements [reads.Source].
type Source struct {
	lookups *Lookups
	record  *decisions.Record

	mu         sync.Mutex
	namespaces map[string]reads.Answer
	live       bool
	unanswered error
}

// For returns the world of a recorded request. For a stored object, give a record that has only a time.
func (l *Lookups) For(record *decisions.Record) *Source { return &Source{lookups: l, record: record} }

// Read implements [reads.Source].
func (s *Source) Read(ctx context.Context, query reads.Query) (reads.Answer, error) {
	if _, ok := query.(reads.Now); ok {
		return reads.Answer{Time: s.record.Time}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	namespace, isNamespace := query.(reads.Namespace)
	if known, ok := s.namespaces[namespace.Name]; ok && isNamespace { // every policy's webhook asks for it
		return known, nil
	}
	result, err := s.read(ctx, query)
	switch {
	case err == nil && isNamespace:
		s.namespaces = map[string]reads.Answer{namespace.Name: result}
	case apierrors.IsNotFound(err) && isNamespace && namespace.Name == s.record.Namespace:
		s.unanswered = errors.New("their namespace is gone, and was not recorded")
	case err != nil && !apierrors.IsNotFound(err) && s.unanswered == nil:
		s.unanswered = unanswered(query, err)
	}
	return result, err
}

func (s *Source) read(ctx context.Context, query reads.Query) (reads.Answer, error) {
	key := decisions.QueryKey(query)
	if key == "" {
		return s.lookups.live.Read(ctx, query)
	}
	for _, lookup := range s.record.Lookups {
		if lookup.Query == key {
			return lookup.Read()
		}
	}
	if lookup := s.lookups.find(s.record, key); lookup != nil {
		return s.lookups.once(lookup, lookup.Read)
	}
	s.live = true
	// Others share the answer, so one rule's time limit must not end the read.
	return s.lookups.once(key, func() (reads.Answer, error) { return s.lookups.live.Read(context.WithoutCancel(ctx), query) })
}

// unanswered quotes nothing of the query, which a rule may have built from a Secret.
func unanswered(query reads.Query, err error) error {
	switch q := query.(type) {
	case reads.Fetch:
		return errors.New("a rule calls a service, and no reply was recorded")
	case reads.Global:
		return errors.New("a rule reads a GlobalContextEntry, and no answer was recorded")
	case reads.ResolveImage, reads.DescribeImage, reads.VerifyImage:
		return errors.New("a rule asks a registry, and no answer was recorded")
	case reads.Call:
		if q.Method != http.MethodGet {
			return errors.New("a rule sends a POST to the API server, and no reply was recorded")
		}
	}
	return fmt.Errorf("a lookup was not recorded, and fails now: %s", safeerr.Text(err))
}

// Gaps reports whether any read was answered with today's data, and gives the first that could not be answered at all.
func (s *Source) Gaps() (live bool, unanswered error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.live, s.unanswered
}

// Recreate makes up the request that would create a stored object again. Rules act on it as they do on admission. In a scan,
// by contrast, a MutatingPolicy fails in place of mutating, and some exceptions do not count.
func Recreate(resource engine.APIResource, object engine.Object) *engine.Request {
	req := engine.Stored(resource, object)
	req.Background = false
	return req
}
