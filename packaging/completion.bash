# Completion for assay. Every candidate comes from the program itself, so none is ever out of date.

_assay_list_json_values() {
	sed -n "s/.*\"$1\": *\"\([^\"]*\)\".*/\1/p"
}

# Prints the actions or reports of a command: those that its usage line separates with |, or that its help lists.
_assay_list_operands() {
	"$1" "$2" --help 2>/dev/null | awk '
		NR == 1 && $NF ~ /^[a-z|]+$/ { gsub(/\|/, " ", $NF); print $NF }
		is_listing && /^  [a-z]/ { print $1 }
		/ is one of:$/ { is_listing = 1 }'
}

_assay_list_candidates() {
	local program=$1 current=$2 option=$3

	if ((COMP_CWORD == 1)); then
		"$program" --help | awk '/^  [a-z]/ { print $1 } END { print "--help --version" }'
	elif [[ $current == -* ]]; then
		"$program" "${COMP_WORDS[1]}" --help 2>/dev/null | awk '/^  +-/ { print $1 ~ /^--/ ? $1 : $2 }'
	else
		case $option in
		--device)
			echo auto gpu
			"$program" devices --json 2>/dev/null | _assay_list_json_values device
			;;
		--coin | --chain) "$program" coins --json | _assay_list_json_values name ;;
		--algo) "$program" verify --algo '?' 2>&1 </dev/null | sed 's/.*choose from //; s/\[[^]]*\]//g; s/,//g' ;;
		--status) echo pending accepted mature orphaned rejected move settle ;;
		--format) echo auto hex raw json stratum ;;
		-c | --config) ;;
		*) _assay_list_operands "$program" "${COMP_WORDS[1]}" ;;
		esac
	fi
}

# Bash splits --device=opencl:0 into five words, and replaces only the last.
_assay() {
	local current=${COMP_WORDS[COMP_CWORD]} index=$COMP_CWORD prefix=

	if [[ $current == [:=] ]]; then
		current=
		index=$((index + 1))
	fi
	if [[ ${COMP_WORDS[index - 1]} == : ]]; then
		prefix=${COMP_WORDS[index - 2]}:
		index=$((index - 2))
	fi
	[[ ${COMP_WORDS[index - 1]} != = ]] || index=$((index - 1))
	mapfile -t COMPREPLY < <(compgen -W "$(_assay_list_candidates "${1/#\~/$HOME}" "$current" "${COMP_WORDS[index - 1]}")" \
		-- "$prefix$current")
	COMPREPLY=("${COMPREPLY[@]#"$prefix"}")
}

complete -o default -F _assay assay
