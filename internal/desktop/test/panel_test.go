package test

import (
	"flag"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"odl/internal/testrun"
)

var screenshots = flag.String("screenshots", "", "run the tray in Xfce's panel, and leave screenshots in this `directory`")

// panelConfig is one panel along the top, with only a status area.
const panelConfig = `<channel name="xfce4-panel" version="1.0">
<property name="configver" type="int" value="2"/>
<property name="panels" type="array"><value type="int" value="1"/>
	<property name="panel-1" type="empty">
		<property name="position" type="string" value="p=6;x=0;y=0"/>
		<property name="position-locked" type="bool" value="true"/>
		<property name="length" type="uint" value="100"/>
		<property name="size" type="uint" value="32"/>
		<property name="plugin-ids" type="array"><value type="int" value="1"/></property>
	</property>
</property>
<property name="plugins" type="empty"><property name="plugin-1" type="string" value="systray"/></property>
</channel>`

var (
	panelArea = image.Rect(0, 0, 800, 32)
	// Menus open below the icon, at the left. Notifications appear at the right.
	menuArea, notificationArea = image.Rect(0, 40, 200, 300), image.Rect(600, 40, 800, 300)

	black  = color.RGBA{0, 0, 0, 0xff}
	green  = color.RGBA{0x26, 0xa2, 0x69, 0xff}
	grey   = color.RGBA{0x77, 0x76, 0x7b, 0xff}
	orange = color.RGBA{0xe6, 0x61, 0x00, 0xff}
)

func pixelsOf(screen image.Image, area image.Rectangle, colour color.RGBA) (found []image.Point) {
	for y := area.Min.Y; y < area.Max.Y; y++ {
		for x := area.Min.X; x < area.Max.X; x++ {
			if color.RGBAModel.Convert(screen.At(x, y)) == colour {
				found = append(found, image.Pt(x, y))
			}
		}
	}
	return found
}

func showsIcon(screen image.Image, colour color.RGBA) bool {
	return len(pixelsOf(screen, panelArea, colour)) > 100
}

// showsWindow reports whether something covers a part of the black desktop.
func showsWindow(screen image.Image, area image.Rectangle) bool {
	return area.Dx()*area.Dy()-len(pixelsOf(screen, area, black)) > 3000
}

// awaitScreen takes a screenshot until it shows something.
func (h *host) awaitScreen(name string, shows func(image.Image) bool) (screen image.Image) {
	h.t.Helper()
	path := filepath.Join(*screenshots, name+".png")
	await(h.t, "the right picture in "+path, func() bool {
		time.Sleep(300 * time.Millisecond)
		h.spawn(testrun.Tool(h.t, "import"), "-silent", "-window", "root", "png24:"+path).Succeed()
		var err error
		screen, err = png.Decode(strings.NewReader(read(h.t, path)))
		require.NoError(h.t, err)
		return shows(screen)
	})
	return screen
}

func TestInAPanel(t *testing.T) {
	if *screenshots == "" {
		t.Skip("`make test-tray` runs this")
	}
	require.NoError(t, os.MkdirAll(*screenshots, 0o755))
	server := testrun.Start(t, testrun.Command{Deadline: lifetime, Args: []string{
		testrun.Tool(t, "Xvfb"), "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "800x300x24",
	}})
	server.WaitFor("\n")
	a, b := newHosts(t, "", "DISPLAY=:"+strings.TrimSpace(server.Output()), "GDK_BACKEND=x11", "NO_AT_BRIDGE=1", "SESSION_MANAGER=")
	a.plug(0, "peer_name="+b.name)
	b.plug(0, "peer_name="+a.name)
	join(a, b)
	signals := a.signals()

	// The tray starts before the panel, as it may at login.
	tray := a.startTray()
	tray.awaitLook("connected")
	write(t, a.home+"/.config/xfce4/xfconf/xfce-perchannel-xml/xfce4-panel.xml", panelConfig)
	a.offerService("/usr/share/dbus-1/services/org.xfce.Xfconf.service")
	a.offerService("/usr/share/dbus-1/services/org.xfce.xfce4-notifyd.Notifications.service")
	a.spawn(testrun.Tool(t, "xfce4-panel"), "--disable-wm-check", "--sm-client-disable")
	icon := pixelsOf(a.awaitScreen("1-connected", func(s image.Image) bool { return showsIcon(s, green) }), panelArea, green)[50]

	input := func(args ...string) { a.spawn(append([]string{testrun.Tool(t, "xdotool")}, args...)...).Succeed() }
	choose := func(keys ...string) {
		a.awaitScreen("1-connected", func(s image.Image) bool { return !showsWindow(s, menuArea) })
		input("mousemove", fmt.Sprint(icon.X), fmt.Sprint(icon.Y), "click", "3")
		a.awaitScreen("2-menu", func(s image.Image) bool { return showsWindow(s, menuArea) })
		input(append([]string{"key", "--delay", "300"}, keys...)...)
		input("mousemove", "400", "290")
	}
	choose("End", "Up", "Return")
	tray.awaitOpened()
	choose("Home", "Right", "Return")
	awaitOutput(t, signals, `true, '{"test_type":"latency"`)
	a.awaitScreen("3-test", func(s image.Image) bool { return showsWindow(s, notificationArea) })
	a.awaitScreen("1-connected", func(s image.Image) bool { return !showsWindow(s, notificationArea) })

	a.plug(0, "state=unplugged")
	a.awaitScreen("4-dropped", func(s image.Image) bool { return showsIcon(s, grey) && showsWindow(s, notificationArea) })
	a.awaitScreen("5-slow", func(s image.Image) bool { return !showsWindow(s, notificationArea) })
	a.plug(0, "lanes=1 state=up")
	a.awaitScreen("5-slow", func(s image.Image) bool { return showsIcon(s, orange) && showsWindow(s, notificationArea) })
	a.stop()
	a.stats.RequireBytes("sim", 10000*64)
}
