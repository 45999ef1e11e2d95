package etcd

import (
	"context"
	"errors"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/credentials"
)

// A login keeps one auth token for all members, until etcd stops taking it.
// Given the password, the driver would log in for every keep-alive, and each
// time cost the server a bcrypt hash and a write.
type login struct {
	user, password string // empty if the URL has none

	token     atomic.Pointer[string] // nil before the first login, and empty if etcd needs none
	loggingIn *semaphore.Weighted
}

func newLogin(user, password string) *login {
	return &login{user: user, password: password, loggingIn: semaphore.NewWeighted(1)}
}

// do makes a request. If etcd wants a new token, it logs in and asks again.
func (l *login) do(ctx context.Context, cli *clientv3.Client, request request) error {
	if l.user == "" {
		return request(ctx, cli)
	}
	used := l.token.Load()
	if used != nil {
		err := request(ctx, cli)
		if !isAny(rpctypes.Error(err), rpctypes.ErrUserEmpty, rpctypes.ErrInvalidAuthToken, rpctypes.ErrAuthOldRevision) {
			return err
		}
	}
	if err := l.replace(ctx, cli, used); err != nil {
		return err
	}
	return request(ctx, cli)
}

func (l *login) replace(ctx context.Context, cli *clientv3.Client, stale *string) error {
	if err := l.loggingIn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.loggingIn.Release(1)
	if l.token.Load() != stale {
		return nil
	}
	resp, err := cli.Authenticate(ctx, l.user, l.password)
	switch {
	case err == nil:
		l.token.Store(&resp.Token)
	case errors.Is(err, rpctypes.ErrAuthNotEnabled):
		l.token.Store(new(""))
	default:
		return err
	}
	return nil
}

// GetRequestMetadata implements [credentials.PerRPCCredentials].
func (l *login) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	token := l.token.Load()
	// Older servers refuse even a login that comes with an expired token.
	if call, _ := credentials.RequestInfoFromContext(ctx); token == nil || *token == "" || call.Method == pb.Auth_Authenticate_FullMethodName {
		return map[string]string{}, nil
	}
	return map[string]string{rpctypes.TokenFieldNameGRPC: *token}, nil
}

// RequireTransportSecurity implements [credentials.PerRPCCredentials].
func (*login) RequireTransportSecurity() bool { return false }
