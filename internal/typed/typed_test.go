package typed

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"dfs/rpc"
)

func nanoseconds(text string) (int64, error) {
	d, err := Duration(text)
	return int64(d), err
}

func TestNumbersWithOneMeaning(t *testing.T) {
	const day = int64(24 * time.Hour)
	for _, kind := range []struct {
		parse func(string) (int64, error)
		cases map[string]int64
	}{
		{Count, map[string]int64{
			"0": 0, "010": 10, "+3": 3, `"3"`: 3, "1M": 1e6, "1.5k": 1500, "2 Mi": 2 << 20, "1,000,000": 1e6, "1.000.000": 1e6,
			"10 000": 1e4, "1\u00a0000": 1000, "1_000": 1000, "1e6": 1e6, "3.0": 3, "9223372036854775807": 1<<63 - 1,
		}},
		{Size, map[string]int64{
			"128m": 128 << 20, "128 MB\r\n": 128 << 20, "10Gi": 10 << 30, "1,5 GiB": 1536 << 20, ".5g": 512 << 20, "0.125g": 128 << 20,
			"2 gigabytes": 2 << 30, "7 bytes": 7, "1.1k": 1126, "1,024.5k": 1049088, "9007199254740993": 9007199254740993,
		}},
		{nanoseconds, map[string]int64{
			"0": 0, "0s": 0, "7 days": 7 * day, "7D": 7 * day, "1 Week": 7 * day, "1y": 365 * day, "1.5d": day * 3 / 2, "250ms": 250e6,
			"1h30m": 5400e9, "1 hour, 30 mins": 5400e9, "2w3d": 17 * day,
		}},
	} {
		for text, want := range kind.cases {
			if got, err := kind.parse(text); got != want || err != nil {
				t.Errorf("%q gave %d, %v; want %d", text, got, err, want)
			}
		}
	}
}

func TestNumbersThatAreRefused(t *testing.T) {
	for _, kind := range []struct {
		parse func(string) (int64, error)
		cases map[string]string
	}{
		{Count, map[string]string{
			"": "not a whole", "-1": "not a whole", "0x10": "not a whole", "2.5": "not a whole", "1B": "not a whole", "1 2": "not a whole",
			"1.000": "write 1000 or 1.0000", "1,500k": "two ways", "9223372036854775808": "too large",
		}},
		{Size, map[string]string{
			"0.4": "not a size", "1.5": "not a size", "NaN": "not a size", "1g 2m": "not a size", "1,00,0": "not a size",
			"0.0001k": "rounded to 0", "1.024 MB": "write 1024MB or 1.0240MB", "100Mb": "bits", "1e30": "too large", "9000000t": "too large",
		}},
		{nanoseconds, map[string]string{
			"10": "not a duration", "1h30": "not a duration", "-1s": "not a duration", "1 month": "not a duration",
			"6M": "minutes or as months", "0.0001us": "rounded to 0", "300y": "too large",
		}},
	} {
		for text, want := range kind.cases {
			if got, err := kind.parse(text); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q gave %d, %v; want %q", text, got, err, want)
			}
		}
	}
}

func FuzzNumbers(f *testing.F) {
	for _, text := range []string{"1,024.5k", "1 hour, 30 mins", "1e9", "007"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, parse := range []func(string) (int64, error){Count, Size, nanoseconds} {
			if got, _ := parse(text); got < 0 {
				t.Errorf("%q gave %d", text, got)
			}
		}
		if want, err := strconv.ParseUint(text, 10, 63); err == nil && len(text) < 100 {
			if got, err := Size(text); uint64(got) != want || err != nil {
				t.Errorf("%q gave %d, %v", text, got, err)
			}
		}
	})
}

func TestPastedTokens(t *testing.T) {
	for _, file := range []string{
		"AB12\n", "\ufeffAB12\r\n", "\xff\xfeA\x00B\x001\x002\x00\r\x00\n\x00", `"AB12"`, "“AB12”", "`AB12`", "AB\r\n  12", "AB\\\n12", "AB\u200b12",
		"https://host1:9871/login#AB12", "<http://127.0.0.1:9870/login#AB12>", "Authorization: Bearer AB12", "$ sudo dfs join AB12",
	} {
		text, err := Read(strings.NewReader(file), 100)
		if got := Token(string(text)); got != "AB12" || err != nil {
			t.Errorf("%q gave %q, %v", file, got, err)
		}
	}
}

func TestFolders(t *testing.T) {
	existing := filepath.Join(t.TempDir(), "a,b")
	if err := os.Mkdir(existing, 0o700); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string][]string{
		"/a,/b": {"/a", "/b"}, "[SSD]file:///a, [DISK]/b,": {"/a", "/b"}, "my disk": {"my disk"}, existing: {existing}, "/a,b": nil,
	} {
		if got, err := Folders(text); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
}

func TestXattrsBecomePlain(t *testing.T) {
	for assignment, want := range map[string]string{
		"quota.files=1M": "1000000", "quota.bytes=1M": "1048576", "quota.bytes=None": "none", "ec=RS-3-2": "rs-3-2", "ec=RS-6-3-1024k": "rs-6-3",
		"trash=OFF\n": "off", "overwrite=true": "on", "replication=02": "2", "block_size=64 MiB": "67108864", "other=As Is": "As Is",
	} {
		name, value, _ := strings.Cut(assignment, "=")
		if got, err := Xattr(rpc.XattrPrefix+name, value); got != want || err != nil {
			t.Errorf("%q gave %q, %v", assignment, got, err)
		}
	}
}
