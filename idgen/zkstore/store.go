package zkstore

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/idgen/internal/deadline"
)

// Store is an idgen.LeaseStore, and the home of three kinds of counter.
type Store struct {
	conn *zk.Conn
	root string
	acl  []zk.ACL
}

// New returns a store under a root path such as "/app". Nodes are created with
// the given ACL, or open to all if there is none. The connection stays the
// caller's to close. New sends nothing.
func New(conn *zk.Conn, root string, acl ...zk.ACL) *Store {
	if len(acl) == 0 {
		acl = zk.WorldACL(zk.PermAll)
	}
	return &Store{conn: conn, root: root, acl: acl}
}

// call runs op under a deadline, which the client's own methods lack.
func call[T any](ctx context.Context, s *Store, op func(context.Context) (T, error)) (T, error) {
	return deadline.Do(ctx, func(ctx context.Context) (zero T, err error) {
		if s.conn == nil || !path.IsAbs(s.root) || path.Clean(s.root) != s.root {
			return zero, fmt.Errorf(`%w: zkstore needs a connection and a root such as "/app", not %q`, idgen.ErrConfig, s.root)
		}
		return op(ctx)
	})
}

// node is a node as it was read. One that is missing has no data and no stat.
type node struct {
	path, data string
	stat       *zk.Stat
}

func (s *Store) read(path string) (node, error) {
	data, stat, err := s.conn.Get(path)
	if errors.Is(err, zk.ErrNoNode) {
		return node{path: path}, nil
	}
	return node{path, string(data), stat}, err
}

// errRaced reports that a node changed between a read and a write.
var errRaced = errors.New("zkstore: node changed since it was read")

// replace writes data if the node is still as it was read. That also makes it
// safe to act on a stale read from a follower.
func (s *Store) replace(n node, data string) (err error) {
	if n.stat == nil {
		err = s.create(n.path, data)
	} else {
		_, err = s.conn.Set(n.path, []byte(data), n.stat.Version)
	}
	if errors.Is(err, zk.ErrBadVersion) || errors.Is(err, zk.ErrNodeExists) {
		return errRaced
	}
	return err
}

// create makes a persistent node, and its parents if they are missing.
func (s *Store) create(name, data string) error {
	_, err := s.conn.Create(name, []byte(data), zk.FlagPersistent, s.acl)
	if !errors.Is(err, zk.ErrNoNode) {
		return err
	}
	if err := s.create(path.Dir(name), ""); err != nil && !errors.Is(err, zk.ErrNodeExists) {
		return err
	}
	return s.create(name, data)
}

// readOrRecord returns a node, having first given it this data if it had none.
func (s *Store) readOrRecord(ctx context.Context, path, data string) (node, error) {
	for ctx.Err() == nil {
		n, err := s.read(path)
		if err != nil || n.data != "" {
			return n, err
		}
		if err := s.replace(n, data); err != nil && !errors.Is(err, errRaced) {
			return n, err
		}
	}
	return node{}, ctx.Err()
}

// children returns the paths of the children whose names have the prefix.
func (s *Store) children(parent, prefix string) (paths []string, err error) {
	names, _, err := s.conn.Children(parent)
	if errors.Is(err, zk.ErrNoNode) {
		return nil, nil
	}
	for _, name := range names {
		if strings.HasPrefix(name, prefix) {
			paths = append(paths, parent+"/"+name)
		}
	}
	return paths, err
}
