package catalog

import (
	"context"
	"errors"

	"pawl/pkg/engine"
)

var errDropped = errors.New("this service does not run rules of admission or of scans")

// dropped stands in for a program, which is most of what a compiled policy takes.
type dropped struct{}

func (dropped) Matches(context.Context, engine.Env, *engine.Request) (bool, error) {
	return false, errDropped
}

func (dropped) Run(context.Context, engine.Env, *engine.Request) engine.Result {
	return engine.Errored(errDropped)
}

func dropAdmission(policy *engine.Policy) {
	for _, rule := range policy.Rules {
		if traits := rule.Traits(); !traits.Background && traits.Stage != engine.Scheduled {
			rule.Program = dropped{}
		}
	}
}
