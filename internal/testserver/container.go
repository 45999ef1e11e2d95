package testserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/ory/dockertest/v3"
	"github.com/ory/dockertest/v3/docker"
)

// An image says how to run a container.
type image struct {
	name     string // repository:tag
	port     docker.Port
	cmd, env []string
}

func (s *Server) useDocker(ctx context.Context) error {
	if s.recipe.topology != nil || s.config.tls || s.config.auth {
		return errors.New("clusters, TLS and passwords need the program")
	}
	pool, err := dockertest.NewPool("")
	if err == nil {
		err = pool.Client.PingWithContext(ctx)
	}
	if err != nil {
		return fmt.Errorf("start a Docker engine: %w", err)
	}
	s.docker = pool
	return nil
}

// A container runs a node in Docker.
type container struct {
	node     *Node
	resource *dockertest.Resource // nil until the first start
	dismiss  func()
}

func (c *container) client() *docker.Client { return c.node.server.docker.Client }
func (c *container) id() string             { return c.resource.Container.ID }

func (c *container) start(ctx context.Context) error {
	n, s := c.node, c.node.server
	if !n.fresh {
		return c.client().StartContainerWithContext(c.id(), nil, ctx)
	}
	c.close()

	img := s.recipe.store.image(n)
	variable := s.recipe.software.variable("IMAGE")
	ref := cmp.Or(os.Getenv(variable), img.name)
	repository, tag := docker.ParseRepositoryTag(ref)
	name := "anylock-" + string(s.Kind) + "-" + strings.ToLower(rand.Text()[:10])

	var err error
	if c.dismiss, err = watchdog(`docker rm --force --volumes "$1"`, name); err != nil {
		return err
	}
	c.resource, err = s.docker.RunWithOptions(&dockertest.RunOptions{
		Name: name, Repository: repository, Tag: tag, Cmd: img.cmd, Env: img.env,
		ExposedPorts: []string{string(img.port)},
		PortBindings: map[docker.Port][]docker.PortBinding{img.port: {{HostIP: loopback, HostPort: port(n.Addr)}}},
	}, func(host *docker.HostConfig) {
		host.PublishAllPorts = false // it would publish the image's other ports on every interface
	})
	if err != nil {
		// A container that was made but did not start is not returned.
		_ = c.client().RemoveContainer(docker.RemoveContainerOptions{ID: name, Force: true, RemoveVolumes: true})
		return fmt.Errorf("run image %s (%s names another): %w", ref, variable, err)
	}
	return nil
}

func (c *container) kill() error {
	if c.exited() {
		return nil
	}
	if err := c.client().KillContainer(docker.KillContainerOptions{ID: c.id(), Signal: docker.SIGKILL}); err != nil {
		return err
	}
	_, err := c.client().WaitContainer(c.id())
	return err
}

func (c *container) freeze() error { return c.client().PauseContainer(c.id()) }
func (c *container) thaw() error   { return c.client().UnpauseContainer(c.id()) }

func (c *container) exited() bool {
	info, err := c.client().InspectContainer(c.id())
	return err == nil && !info.State.Running
}

func (c *container) log() string {
	var out strings.Builder
	_ = c.client().Logs(docker.LogsOptions{
		Container: c.id(), Tail: strconv.Itoa(logLines),
		Stdout: true, Stderr: true, OutputStream: &out, ErrorStream: &out,
	})
	return out.String()
}

func (c *container) close() {
	if c.resource != nil {
		_ = c.resource.Close()
	}
	if c.dismiss != nil {
		c.dismiss()
	}
	c.resource, c.dismiss = nil, nil
}
