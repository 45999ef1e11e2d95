package etcd

import (
	"context"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/anylock/anylock/backend"
)

// serverVersion returns the version of a member, or "" if it will not say.
// Unlike the driver's calls, this one fails as soon as no endpoint can be
// dialed, and gives the cause.
func serverVersion(ctx context.Context, cl cluster) (version string, err error) {
	err = cl.do(ctx, func(ctx context.Context, cli *clientv3.Client) error {
		if cli.ActiveConnection() == nil {
			return nil // an embedded server's client
		}
		resp, err := pb.NewMaintenanceClient(cli.ActiveConnection()).Status(ctx, &pb.StatusRequest{})
		version = resp.GetVersion()
		return err
	})
	if isAny(err, backend.ErrUnavailable, errHandshake, rpctypes.ErrAuthFailed) {
		return "", err
	}
	return version, nil // some servers tell only root
}

// advise warns of a version with etcd's issue 15247.
func advise(version string) []string {
	v := make([]int, 3)
	if _, err := fmt.Sscanf(version, "%d.%d.%d", &v[0], &v[1], &v[2]); err != nil {
		return nil
	}
	fixed := []int{3, 5, 13}
	if v[1] < 5 {
		fixed = []int{3, 4, 31}
	}
	if slices.Compare(v, fixed) >= 0 {
		return nil
	}
	return []string{fmt.Sprintf("etcd %d.%d.%d can revoke a live lease, and so free a held lock, when the leader's disk stalls: upgrade to 3.4.31, 3.5.13 or later", v[0], v[1], v[2])}
}
