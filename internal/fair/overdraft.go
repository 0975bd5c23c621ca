package fair

import "slices"

// overdrafts are the claims that are past their share, each of another tenant. The places take a 32nd and an eighth of
// the process's memory limit, and the last one all that [Charge] allows.
//
// A claim has the smallest free place that is large enough. So work that keeps one through a slow lookup leaves the
// others to other tenants. A claim waits only for a larger place, and the one in the last for none, so all come to an end.
type overdrafts [3]*Claim

// find returns the place in which the claim can be that far past its share, or -1.
func (o *overdrafts) find(c *Claim, excess int64) int {
	if slices.ContainsFunc(o[:], func(other *Claim) bool { return other != nil && other != c && other.tenant == c.tenant }) {
		return -1
	}
	for i, size := range [len(o)]int64{c.pool.memory / 32, c.pool.memory / 8, excess} {
		if (o[i] == nil || o[i] == c) && excess <= size {
			return i
		}
	}
	return -1
}

// set moves the claim to the place for that excess, which find must have found unless the excess falls.
func (o *overdrafts) set(c *Claim, excess int64) {
	place := o.find(c, excess)
	if before := slices.Index(o[:], c); before >= 0 {
		o[before] = nil
	}
	if c.excess = excess; excess > 0 {
		o[place] = c
	}
}
