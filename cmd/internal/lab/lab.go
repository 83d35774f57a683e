//go:build lab

// Package lab runs tests on real Soft-RoCE: two QEMU guests, or four for a cluster, joined by a bridge that can be made
// to misbehave. docs/lab.md shows how to use it.
package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/rocescope/rocescope/pcaps/testenv"
)

// Lab is the two guests and the switch between them.
type Lab struct {
	A, B *Host
	// Switch runs commands on the test machine, in the bridge's network namespace.
	Switch *Host
	// Rocescope is the path of the binary under test, which is also on every host's PATH.
	Rocescope string

	module, root string
	kernel       kernel
	initrd       string
	namespace    *namespace
	serial       atomic.Int32
}

var shared struct {
	once sync.Once
	lab  *Lab
	err  error
}

// Get returns the lab, which the first call boots.
func Get(t testing.TB) *Lab {
	t.Helper()
	testenv.Root(t)
	for _, tool := range []string{"qemu-system-x86_64", "busybox", "modprobe", "xz", "ip", "rdma", "nft", "tcpdump"} {
		testenv.Tool(t, tool)
	}
	module := testenv.Module(t, ".")
	shared.once.Do(func() {
		shared.lab = &Lab{module: module}
		shared.err = shared.lab.boot()
	})
	if shared.err != nil {
		t.Fatalf("boot the lab: %v", shared.err)
	}
	return shared.lab
}

// Shutdown ends the lab, if it was booted.
func Shutdown() {
	l := shared.lab
	if l == nil {
		return
	}
	for _, h := range []*Host{l.A, l.B, l.Switch} {
		if h != nil {
			h.shutdown()
		}
	}
	os.RemoveAll(l.root)
}

func (l *Lab) bin() string  { return filepath.Join(l.root, "bin") }
func (l *Lab) work() string { return filepath.Join(l.root, "work") }

func (l *Lab) boot() (err error) {
	if l.root, err = os.MkdirTemp("", "rocescope-lab-"); err != nil {
		return err
	}
	// Tests also run commands as a user who is not root.
	if _, err := output(l.root, "sh", "-c", "chmod 755 . && mkdir -m 755 bin work"); err != nil {
		return err
	}
	l.Rocescope = filepath.Join(l.bin(), "rocescope")
	if l.kernel, err = cachedKernel(); err != nil {
		return err
	}
	if l.initrd, err = l.kernel.initrd(); err != nil {
		return err
	}
	if err := l.build("build", "-tags=lab", "-o", l.bin(), "./cmd/internal/lab/agent"); err != nil {
		return err
	}
	if err := l.startSwitch(); err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() error { return l.build("build", "-o", l.Rocescope, "./cmd/rocescope") })
	group.Go(func() (err error) { l.A, err = l.startGuest(1); return err })
	group.Go(func() (err error) { l.B, err = l.startGuest(2); return err })
	return group.Wait()
}

func (l *Lab) build(args ...string) error {
	_, err := output(l.module, append([]string{"go", args[0], "-buildvcs=false", "-ldflags=-w"}, args[1:]...)...)
	return err
}

func (l *Lab) startGuest(num int) (*Host, error) {
	name := string(rune('a' + num - 1))
	h := &Host{
		Name: name, Tap: "tap-" + name, MAC: fmt.Sprintf("02:00:00:00:00:%02x", num),
		IPv4: fmt.Sprintf("192.0.2.%d", num), IPv6: fmt.Sprintf("2001:db8::%d", num),
		console: filepath.Join(l.root, name+".console"),
	}
	// On a busy machine the kernel's checks of its timers fail, and it panics or falls back to a slow clock.
	// Fixed addresses let QEMU reuse the code that it has translated, and an old CPU is cheaper to emulate.
	arguments := fmt.Sprintf("console=ttyS0 quiet panic=-1 mitigations=off no_timer_check tsc=reliable nowatchdog "+
		"cryptomgr.notests init_on_alloc=0 norandmaps num=%d work=%s bin=%s kernel=%s", num, l.work(), l.bin(), l.kernel.dir)
	return h, h.connect(l.namespace, exec.Command("qemu-system-x86_64",
		"-accel", "tcg", "-cpu", "Nehalem", "-m", "1G", "-nodefaults", "-display", "none", "-no-reboot",
		"-kernel", l.kernel.image(), "-initrd", l.initrd, "-append", arguments, "-serial", "file:"+h.console,
		"-virtfs", "local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap",
		"-virtfs", "local,path="+l.work()+",mount_tag=work,security_model=none",
		"-chardev", "socket,id=agent,fd=0", "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent",
		"-netdev", "tap,id=net,script=no,downscript=no,ifname="+h.Tap,
		"-device", "virtio-net-pci,netdev=net,romfile=,mac="+h.MAC))
}

// Dir returns a new directory that the test and every host can write, under the same path.
// If the test fails, its files are copied to where `go test -artifacts` keeps them.
func (l *Lab) Dir(t testing.TB) string {
	t.Helper()
	dir := filepath.Join(l.work(), fmt.Sprint(l.serial.Add(1)))
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	kept := filepath.Join(t.ArtifactDir(), filepath.Base(dir))
	t.Cleanup(func() {
		if t.Failed() {
			if err := os.CopyFS(kept, os.DirFS(dir)); err != nil {
				t.Log(err)
			}
		}
		os.RemoveAll(dir)
	})
	return dir
}

// Port returns a port number that no other test has been given.
func (l *Lab) Port() int { return 20000 + int(l.serial.Add(1)) }

// BuildTest compiles the tests of a package, such as "./verbs", with the build tag "guest",
// and returns the path of the binary.
func (l *Lab) BuildTest(t testing.TB, pkg string) string {
	t.Helper()
	path := filepath.Join(l.bin(), fmt.Sprintf("%s.%d.test", filepath.Base(pkg), l.serial.Add(1)))
	if err := l.build("test", "-c", "-vet=off", "-tags=guest", "-o", path, pkg); err != nil {
		t.Fatal(err)
	}
	return path
}
