package pages

import (
	"fmt"
	"html/template"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/docker/go-units"

	"dfs/internal/printable"
)

func functions() template.FuncMap {
	return template.FuncMap{
		"text": printable.Text, "sentence": sentence, "advice": splitAdvice, "routeURL": routeURL, "crumbs": crumbs,
		"size": size, "number": number, "count": count, "percent": percent, "moment": moment, "join": strings.Join, "tone": tone,
		"words": func(state string) string { return strings.ReplaceAll(state, "-", " ") },
	}
}

// routeURL returns the address of a route for a file, whatever bytes its path holds.
func routeURL(route, name string) string {
	parts := strings.Split(strings.TrimPrefix(name, "/"), "/")
	for i, part := range parts {
		parts[i] = url.PathEscape(part)
	}
	return "/" + route + "/" + strings.Join(parts, "/")
}

type crumb struct{ Name, Path string }

// crumbs returns the directories above a path, from the root down.
func crumbs(name string) (trail []crumb) {
	for name != "/" {
		name = path.Dir(name)
		trail = append([]crumb{{path.Base(name), name}}, trail...)
	}
	return trail
}

// sentence starts a message with a capital, unless it starts with a name such as dn1, and adds a full stop.
func sentence(message string) string {
	message = strings.TrimSuffix(printable.Text(message), ".") + "."
	word, _, _ := strings.Cut(message, " ")
	if strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsLetter(r) }) {
		return message
	}
	first, length := utf8.DecodeRuneInString(message)
	return string(unicode.ToUpper(first)) + message[length:]
}

type advice struct{ Prose, Command string }

// splitAdvice separates the text of advice from the command at its end, if it has one.
func splitAdvice(text string) advice {
	if prose, command, ok := strings.Cut(text, ": dfs "); ok {
		return advice{prose, "dfs " + command}
	}
	return advice{Prose: text}
}

func size(bytes uint64) string {
	text := units.CustomSize("%.1f\u00a0%s", float64(bytes), 1024, []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"})
	return strings.Replace(text, ".0", "", 1)
}

func number(n uint64) string {
	digits := strconv.FormatUint(n, 10)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// count returns "1 file" or "2,000 files".
func count(n uint64, noun string) string {
	_, noun, _ = strings.Cut(printable.Count(n, noun), " ")
	return number(n) + " " + noun
}

// share returns part of whole in percent, within 0 and 100.
func share(part, whole uint64) float64 {
	if whole == 0 {
		return 0
	}
	return min(100, 100*float64(part)/float64(whole))
}

// percent rounds a share down. A share between 0 and 1 shows as "<1%".
func percent(share float64) string {
	if share > 0 && share < 1 {
		return "<1%"
	}
	return fmt.Sprintf("%d%%", int(share))
}

// momentView is a time, as machines and people read it.
type momentView struct{ Exact, Rough string }

func moment(nanoseconds int64) momentView {
	when := time.Unix(0, nanoseconds)
	view, age := momentView{Exact: when.Format(time.RFC3339)}, time.Since(when)
	switch {
	case age.Abs() > 14*24*time.Hour:
		view.Rough = when.Format("2 Jan 2006")
	case age.Abs() < 5*time.Second:
		view.Rough = "just now"
	case age < 0:
		view.Rough = "in " + strings.ToLower(units.HumanDuration(-age))
	default:
		view.Rough = strings.ToLower(units.HumanDuration(age)) + " ago"
	}
	return view
}

// tone returns the CSS class that colours a node's state.
func tone(state string) string {
	switch state {
	case "live", "leader", "follower":
		return "ok"
	case "stale":
		return "warning"
	case "dead", "unreachable", "down", "diverged":
		return "danger"
	}
	return "note"
}
