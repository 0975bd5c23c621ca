package server

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pawl/services/intake/internal/review"
)

func TestBodiesThatHaveNotArrivedHoldUpNoOtherNamespace(t *testing.T) {
	long := `"` + strings.Repeat("x", 1<<20) + `"`
	for name, sent := range map[string][]byte{"nothing": nil, "a head": reviewOf("idle", "x", long)[:headBytes+1]} {
		synctest.Test(t, func(t *testing.T) {
			s := New(Options{})
			s.Handle("validate", NewGate(256), func(context.Context, Call) (review.Answer, error) { return review.Answer{}, nil })
			send := func(body io.Reader, declared int) int {
				request, reply := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/validate/x", body), httptest.NewRecorder()
				request.ContentLength = int64(declared)
				s.mux.ServeHTTP(reply, request)
				return reply.Code
			}
			rest, caller := io.Pipe()
			defer func() { _ = caller.Close() }()
			for range 4 {
				go send(io.MultiReader(bytes.NewReader(sent), rest), review.MaxBytes)
			}
			synctest.Wait()
			began, body := time.Now(), reviewOf("quiet", "x", long) // by the test's own clock
			if code := send(bytes.NewReader(body), len(body)); code != http.StatusOK || time.Since(began) > 0 {
				t.Errorf("after callers that sent %s: got HTTP %d after %s", name, code, time.Since(began))
			}
		})
	}
}
