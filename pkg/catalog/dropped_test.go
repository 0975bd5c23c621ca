package catalog

import (
	"errors"
	"slices"
	"testing"

	"pawl/pkg/engine"
)

func TestOnlyTheProgramsOfAdmissionAreDropped(t *testing.T) {
	all := &engine.Policy{}
	for _, ruleType := range engine.RuleTypes() {
		all.Rules = append(all.Rules, &engine.Rule{Type: ruleType})
	}
	dropAdmission(all)
	for _, rule := range all.Rules {
		kept := slices.Contains([]engine.RuleType{engine.Generate, engine.MutateExisting, engine.Cleanup}, rule.Type)
		if (rule.Program == nil) != kept {
			t.Errorf("a %s rule has the program %T", rule.Type, rule.Program)
		}
	}
}

func TestADroppedRuleIsNeverTakenForNoMatch(t *testing.T) {
	f := newFixture(t)
	f.contents = WithoutAdmission
	f.events().OnAdd(policy("1", 1, "sound"), true)
	f.must(f.watches[1].informer.GetStore().Add(exception("a", "p")))
	if _, err := f.rebuilt().Rules[0].Program.Matches(t.Context(), engine.Env{}, nil); !errors.Is(err, errDropped) {
		t.Errorf("got %v", err)
	}
}
