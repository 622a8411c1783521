package topology

import (
	"context"
	"slices"
	"strings"
)

// Claim makes any other transaction that claims one of these numbers wait
// until the one that s is in ends. It inserts and deletes a row for each, which
// leaves nothing but the lock.
func (s Store) Claim(ctx context.Context, numbers []int64) error {
	slices.Sort(numbers) // one order for all, against deadlocks
	for chunk := range slices.Chunk(slices.Compact(numbers), 1000) {
		args := make([]any, len(chunk))
		for i, n := range chunk {
			args[i] = n
		}
		list, own := s.Dialect.Placeholders(len(args)), s.Dialect.Own
		rows := "(" + strings.ReplaceAll(list, ",", "),(") + ")"
		if _, err := s.ExecContext(ctx, "INSERT INTO "+claimTable+" (id) VALUES "+rows+own.ClaimSuffix, args...); err != nil {
			return err
		}
		unclaim := strings.Replace(own.Unclaim, "{ids}", strings.ReplaceAll(list, ",", own.UnclaimJoin), 1)
		if _, err := s.ExecContext(ctx, unclaim, args...); err != nil {
			return err
		}
	}
	return nil
}
