package pages

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"dfs/rpc"
)

// The box in which a chart is drawn, which the page stretches.
const chartWidth, chartHeight = 600, 100

// chart is some series over the same time, on the same scale.
type chart struct {
	Title, Peak, Span string
	Series            []series
}

type series struct {
	Class, Label, Now string
	Line, Area        string // the points of a polyline, and of a polygon
}

// interval is the time between two samples.
type interval struct {
	x, seconds float64
	traffic    *rpc.Traffic
	backlog    uint64
}

// measure is one series of a chart.
type measure struct {
	label string
	of    func(interval) float64
}

func perSecond(label string, counter func(*rpc.Traffic) uint64) measure {
	return measure{label, func(i interval) float64 { return float64(counter(i.traffic)) / i.seconds }}
}

func drawCharts(activity *rpc.ClusterActivity) []chart {
	intervals, span := intervalsOf(activity)
	whole := func(value float64) uint64 { return uint64(math.Ceil(value)) }
	return []chart{
		draw("Throughput", intervals, span, func(value float64) string { return size(whole(value)) + "/s" },
			perSecond("Read", (*rpc.Traffic).GetReadBytes), perSecond("Written", (*rpc.Traffic).GetWrittenBytes)),
		draw("Operations", intervals, span, func(value float64) string { return number(whole(value)) + "/s" },
			perSecond("Queries", (*rpc.Traffic).GetQueries), perSecond("Changes", (*rpc.Traffic).GetChanges)),
		draw("Repair backlog", intervals, span, func(value float64) string { return number(whole(value)) },
			measure{"Blocks short of replicas", func(i interval) float64 { return float64(i.backlog) }}),
	}
}

// intervalsOf spreads the history, which ends now, over a chart's width.
func intervalsOf(activity *rpc.ClusterActivity) (intervals []interval, span time.Duration) {
	now := activity.Now
	samples := slices.DeleteFunc(slices.Clone(activity.History), func(sample *rpc.Sample) bool {
		age := time.Duration(now.Time - sample.Time)
		return age < 2*time.Second || age > 11*time.Minute // too short for a rate, or of an earlier term
	})
	if len(samples) == 0 {
		return []interval{{seconds: 1, backlog: now.Backlog}, {x: chartWidth, seconds: 1, backlog: now.Backlog}}, 0
	}
	samples = append(samples, now)
	span = time.Duration(now.Time - samples[0].Time)
	intervals = []interval{{seconds: 1, backlog: samples[0].Backlog}}
	for i, sample := range samples[1:] {
		intervals = append(intervals, interval{
			x:       chartWidth * float64(sample.Time-samples[0].Time) / float64(span),
			seconds: max(1, time.Duration(sample.Time-samples[i].Time).Seconds()),
			traffic: sample.Traffic.Since(samples[i].Traffic), backlog: sample.Backlog,
		})
	}
	intervals[0].seconds, intervals[0].traffic = intervals[1].seconds, intervals[1].traffic
	return intervals, span
}

func draw(title string, intervals []interval, span time.Duration, format func(float64) string, measures ...measure) chart {
	peak := 0.0
	for _, measure := range measures {
		for _, interval := range intervals {
			peak = max(peak, measure.of(interval))
		}
	}
	drawn := chart{Title: title, Peak: format(peak), Span: fmt.Sprintf("%.0f min", span.Minutes())}
	if span < 90*time.Second {
		drawn.Span = fmt.Sprintf("%.0f s", span.Seconds())
	}
	for i, measure := range measures {
		var line strings.Builder
		for _, interval := range intervals {
			fmt.Fprintf(&line, "%.1f,%.1f ", interval.x, chartHeight*(1-measure.of(interval)/max(peak, 1)))
		}
		drawn.Series = append(drawn.Series, series{
			Class: []string{"first", "second"}[i], Label: measure.label, Now: format(measure.of(intervals[len(intervals)-1])),
			Line: line.String(), Area: fmt.Sprintf("0,%d %s%d,%[1]d", chartHeight, line.String(), chartWidth),
		})
	}
	return drawn
}
