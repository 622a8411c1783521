package sqlscan

import "strings"

// Effects is what a statement does besides what its Verb says.
type Effects struct {
	// Locks is set when it has a locking clause.
	Locks bool
	// Calls is set when it calls a function that is not known to only compute,
	// or uses a variable. Either may write, or depend on the connection.
	Calls bool
	// Commits is set when MySQL commits the transaction before it.
	Commits bool
}

// Effects classifies the statement.
func (s *Source) Effects() (e Effects) {
	e.Commits = !s.is(1, "temporary") &&
		s.is(0, "create", "alter", "drop", "truncate", "rename", "lock", "unlock", "analyze", "optimize", "repair", "grant", "revoke", "flush")
	for i := range s.tokens {
		switch {
		case s.at(i).kind > tokenQuoted && s.at(i).kind != tokenVariable:
		case s.startsLock(i):
			e.Locks = true
		case s.at(i).kind == tokenVariable && s.syntax.Flavor == MySQL, s.is(i, "next") && s.is(i+1, "value"):
			e.Calls = true
		case s.isCall(i):
			name := s.callName(i)
			e.Calls = e.Calls || !scalars[name] && !aggregates[name]
		}
	}
	return e
}

func (s *Source) startsLock(i int) bool {
	return s.is(i, "for") && s.is(i+1, "update", "share", "no", "key") || s.is(i, "lock") && s.is(i+1, "in")
}

// isCall reports whether token i is a function's name before its arguments.
func (s *Source) isCall(i int) bool {
	t := s.at(i)
	return s.isName(i) && s.is(i+1, "(") && (t.kind != tokenWord || s.is(i-1, ".") || !beforeBracket[t.text])
}

func (s *Source) callName(i int) string {
	if s.is(i-1, ".") {
		return s.name(i-2) + "." + s.name(i)
	}
	return s.name(i)
}

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for _, word := range strings.Fields(words) {
		set[word] = true
	}
	return set
}

// beforeBracket holds the keywords and type names that a bracket may follow.
var beforeBracket = wordSet(`
	against all and any array as between by case distinct else escape except exists filter from group having ilike in index
	intersect interval is join key lateral like limit materialized not offset on or over regexp row select some then
	union using values when where xor div
	binary char character datetime decimal numeric time timestamp varchar`)

var scalars = wordSet(`
	cast coalesce convert greatest if ifnull iif isnull least nullif typeof
	abs ceil ceiling exp floor ln log log10 log2 mod pow power rand random round sign sqrt trunc truncate
	acos asin atan atan2 cos degrees pi radians sin tan
	ascii btrim char_length character_length chr concat concat_ws crc32 elt field find_in_set format hex initcap instr lcase
	left length locate lower lpad ltrim match md5 octet_length position printf regexp_like regexp_replace regexp_substr
	repeat replace reverse right rpad rtrim sha1 sha2 split_part strcmp strpos substr substring substring_index translate
	trim ucase unhex upper encode decode bin_to_uuid uuid_to_bin inet_aton inet_ntoa
	adddate age convert_tz curdate current_timestamp curtime date date_add date_format date_part date_sub date_trunc datediff
	day dayname dayofmonth dayofweek dayofyear extract from_unixtime hour julianday last_day minute month monthname now
	quarter second str_to_date strftime subdate time_to_sec timediff timestampadd timestampdiff to_char to_date to_days
	to_timestamp unix_timestamp unixepoch utc_timestamp week weekday year yearweek
	array_length array_to_string cardinality json_array json_array_length json_contains json_extract json_extract_path_text
	json_length json_object json_overlaps json_type json_unquote json_valid json_value json_build_object jsonb_array_length
	jsonb_build_object jsonb_exists jsonb_extract_path_text to_json to_jsonb
	plainto_tsquery to_tsquery to_tsvector ts_rank st_distance st_distance_sphere st_x st_y`)

// aggregates holds window functions too.
var aggregates = wordSet(`
	avg count max min sum total array_agg bit_and bit_or bit_xor bool_and bool_or every group_concat string_agg
	json_agg json_arrayagg json_group_array json_group_object json_object_agg json_objectagg jsonb_agg jsonb_object_agg
	mode percentile_cont percentile_disc std stddev stddev_pop stddev_samp var_pop var_samp variance
	cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank row_number`)
