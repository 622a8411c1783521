package keyfold

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func fold(key string) string { return string(Append(nil, key)) }

// characters yields every Unicode scalar value.
func characters(yield func(rune) bool) {
	for r := range rune(unicode.MaxRune + 1) {
		if utf8.ValidRune(r) && !yield(r) {
			return
		}
	}
}

// The vectors and the checksum pin a stored format. If one fails, the code is
// wrong.
func TestVectors(t *testing.T) {
	for want, keys := range map[string][]string{
		"":            {"", " ", "\x00\t-_@.", "aeo", "ÄÆÖØ", "😀", "𠮷", "\ufffd", "\u0301\u200d"},
		"42":          {"42", "42  ", "-4.2", "４２", "٤٢", "४२", "④②", "4²"},
		"0123456789":  {"0123456789"},
		"bbxi":        {"Bob@x.io", "bob@X.IO", "Ｂöb@x.io", "bob😀@x.io"},
		"usr1":        {"user1", "USER_1", "üser1", "yser1"},
		"strs":        {"Straße", "STRASSE", "strase", "STRAẞE", "stras-se", "ſtraſſe"},
		"ffi":         {"ffi", "ﬃ", "FFİ", "ffı", "ffi\u0307"},
		"cllgi":       {"col·legi", "coŀlegi", "COLLEGI"},
		"иошкарола":   {"Йошкар-Ола", "И\u0306ошкар-ола"},
		"семен":       {"Семён", "СЕМЕН"},
		"ςιςυφος":     {"Σίσυφος", "ΣΙΣΥΦΟΣ"},
		"احمد":        {"أحمد", "احمد", "ا\u0654ح\u0640م\u064eد"},
		"しょん":         {"ジョン", "じよん", "ｼﾞｮﾝ"},
		"王伟":          {"王伟", "王\u3000伟"},
		"一":           {"一", "\u2f00", "㊀"},
		"野家":          {"𠮷野家"},
		"กม":          {"เกม", "กเม"},
		"\xff\x00A-s": {"\xff\x00A-s", "\xff\x00A-s \x00 "},
		"Ass\xc3":     {"Ass\xc3"},

		"\u1100\u1175\u11b7\u1109\u116e": {"김수", "\u1100\u1175\u11b7\u1109\u116e", "기\u11b7수"},
		"67b8109dd11d180b400c04fd430c8":  {"6ea7b810-9dad-11d1-80b4-00c04fd430c8", "{6EA7B8109DAD11D180B400C04FD430C8}"},
	} {
		for _, key := range keys {
			assert.Equal(t, want, fold(key), "%+q", key)
			assert.True(t, Exact(key), "%+q", key)
		}
	}
}

func TestChecksumOfEveryCharacter(t *testing.T) {
	sum := sha256.New()
	var line []byte
	inexact := 0
	for r := range characters {
		// Neither terminator occurs in UTF-8.
		end := byte(0xFF)
		if !Exact(string(r)) {
			end = 0xFE
			inexact++
		}
		line = append(Append(line[:0], string(r)), end)
		sum.Write(line)
	}
	assert.Equal(t, "d8f9c5bd8cc40f1b598d925be1e5f2714b08605f9a67fff5fcdbaf94047c03e3", fmt.Sprintf("%x", sum.Sum(nil)))
	assert.Equal(t, 2807, inexact)
}

func TestExact(t *testing.T) {
	for _, key := range []string{"𝐁ob", "x𝟙", "🆗", "\U0002F800", "α\u0345", "\ua7cb"} {
		assert.False(t, Exact(key), "%+q", key)
	}
	for _, key := range []string{"👨‍👩‍👧", "🇸🇪", "👍🏽", "❤️", "𩸽", "ᾳ", "𝐁\xff", "\xff𝐁"} {
		assert.True(t, Exact(key), "%+q", key)
	}
}

func TestASCIIAgreesWithTheTable(t *testing.T) {
	for r := range rune(utf8.RuneSelf) {
		assert.Equal(t, string(appendRune(nil, 0, r)), fold(string(r)), "%U", r)
	}
}

func TestSpansAreSorted(t *testing.T) {
	require.Zero(t, spans[0].first)
	for i := 1; i < len(spans); i++ {
		require.Less(t, spans[i-1].first, spans[i].first)
	}
}

// This is PostgreSQL's lower() in a UTF-8 locale, and it runs with the Unicode
// version of whichever Go builds the test.
func TestCaseMakesNoDifference(t *testing.T) {
	pairs := 0
	for r := range characters {
		for _, other := range []rune{unicode.ToLower(r), unicode.TurkishCase.ToLower(r), unicode.SimpleFold(r)} {
			if other != r && Exact(string(r)+string(other)) {
				pairs++
				assert.Equal(t, fold(string(r)), fold(string(other)), "%U and %U", r, other)
			}
		}
	}
	assert.Greater(t, pairs, 2000)
}

func TestAppendIgnoresWhatDstHolds(t *testing.T) {
	for _, key := range []string{"sun", "ßun"} {
		assert.Equal(t, "Assun", string(Append([]byte("As"), key)))
	}
}

func TestNoAllocation(t *testing.T) {
	for _, key := range []string{"Bob@x.io", "Straße Семён 김수 王伟", "\xff\x00"} {
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			var buffer [64]byte // would be allocated if Append let it escape
			if len(Append(buffer[:0], key)) == 0 || !Exact(key) {
				t.Errorf("%+q is empty or not Exact", key)
			}
		}), "%+q", key)
	}
}

func TestCovers(t *testing.T) {
	for name := range strings.FieldsSeq(`binary ascii_bin ascii_general_ci latin1_bin latin1_swedish_ci
		utf8_general_ci utf8_bin utf8mb3_unicode_ci utf8mb4_unicode_520_nopad_ci utf8mb4_nopad_bin UTF8MB4_BIN
		utf8mb4_0900_ai_ci utf8mb4_0900_as_ci utf8mb4_0900_as_cs utf8mb4_0900_bin utf8mb4_general_ci
		uca1400_ai_ci utf8mb4_uca1400_ai_ci utf8mb3_uca1400_nopad_as_cs`) {
		assert.True(t, Covers(name), name)
	}
	for name := range strings.FieldsSeq(`utf8mb4 utf8mb4_ utf8mb4_ai_ci utf8mb4_uca1400_ utf8mb3_0900_ai_ci
		utf8mb4_de_pb_0900_ai_ci utf8mb4_turkish_ci utf8mb4_uca1400_german2_ai_ci latin1_german2_ci
		gbk_chinese_ci sjis_bin utf16_general_ci`) {
		assert.False(t, Covers(name), name)
	}
	assert.False(t, Covers(""))
}

func BenchmarkKeys(b *testing.B) {
	for _, c := range []struct{ name, key string }{
		{"email", "Alice.Smith@example.com"},
		{"uuid", "6ba7b810-9dad-11d1-80b4-00c04fd430c8"},
		{"russian", "Семён Иванов"},
		{"chinese", "王小明"},
		{"korean", "김민준"},
	} {
		b.Run("Append/"+c.name, func(b *testing.B) {
			b.ReportAllocs()
			buffer := make([]byte, 0, 64)
			for b.Loop() {
				Append(buffer, c.key)
			}
		})
		b.Run("Exact/"+c.name, func(b *testing.B) {
			for b.Loop() {
				Exact(c.key)
			}
		})
	}
}
