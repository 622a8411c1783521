package keyfold

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOrdinaryKeysSpreadEvenly(t *testing.T) {
	const keys, shards = 9999, 16
	var random *rand.Rand
	// made joins n random syllables from a list.
	made := func(n int, syllables string) string {
		list, name := strings.Fields(syllables), ""
		for range n {
			name += list[random.IntN(len(list))]
		}
		return name
	}
	names := func(syllables string) func(int) string {
		return func(int) string { return made(2, syllables) + " " + made(1+random.IntN(2), syllables) }
	}
	const latin = "an na jo el ma ri sa son le ty ko ber da vi o mi chel ro se lu"
	for kind, key := range map[string]func(i int) string{
		"user1":      func(i int) string { return fmt.Sprint("user", i) },
		"order":      func(i int) string { return fmt.Sprintf("ORD-2026-%06d", i) },
		"short name": func(int) string { return made(2+random.IntN(3), latin) },
		"e-mail":     func(int) string { return made(2, latin) + "." + made(2, latin) + "@example.com" },
		"UUID": func(int) string {
			return fmt.Sprintf("%08x-%04x-4%03x-8%03x-%012x",
				random.Uint32(), random.IntN(1<<16), random.IntN(1<<12), random.IntN(1<<12), random.Int64N(1<<48))
		},
		"Russian":  names("ан на ив ов сер гей ма ри я ол ко ва пёт ни лай ми ха ил ев ин"),
		"Greek":    names("γι ώρ γος μα ρί α νί κος ελ έ νη πα δό που λος δη μή τρης ου ιω"),
		"Japanese": names("さ とう すず き たか はし ゆ み こ ケン ジ タ ロウ 山 田 中 村 子 郎 美"),
		"Korean":   names("김 이 박 최 정 민 준 서 연 지 우 현 수 영 호 은 하 윤 도 진"),
		"Arabic":   names("مح مد أح عل ي فا طمة حس ين عب د ال له نو ر سا رة إب را هيم"),
		"Thai":     names("สม ชาย ศรี แก้ว ใจ ดี เพ็ญ พร ทอง สุ วรรณ นา ไพ โรจน์ มา ลี กิต ติ เดช รัตน์"),
		"Hindi":    names("रा म सी ता कु मार अ नि ल सु शर् मा दे वी प्रि या वि जय गो पाल"),
		"Chinese": func(int) string {
			return made(1, "王 李 张 刘 陈 杨 黄 赵 吴 周 徐 孙 马 朱 胡 郭 何 林 高 罗") +
				made(2, "伟 芳 娜 敏 静 丽 强 磊 军 洋 勇 艳 杰 娟 涛 明 超 秀 霞 平 刚 桂 英 华 文 玉 建 国 小 红")
		},
	} {
		t.Run(kind, func(t *testing.T) {
			random = rand.New(rand.NewPCG(1, 2))
			seen, folds := map[string]bool{}, map[string]bool{}
			counts := make([]float64, shards)
			for len(seen) < keys {
				if k := key(len(seen) + 1); !seen[k] {
					require.True(t, Exact(k), k)
					seen[k], folds[fold(k)] = true, true
					counts[xxhash.Sum64String(fold(k))%shards]++
				}
			}
			const mean = float64(keys) / shards
			worst := math.Max(slices.Max(counts)-mean, mean-slices.Min(counts)) / mean
			t.Logf("%d distinct folds, worst shard %.1f%% from the mean", len(folds), 100*worst)
			// Chance alone gives a standard deviation of 3.9%.
			limit := 0.16
			if kind == "short name" {
				// The fold's worst case: many of these differ only in a, e and o.
				limit = 0.25
			}
			assert.Less(t, worst, limit)
			assert.Greater(t, len(folds), keys*2/3)
		})
	}
}
