"""Every weight and threshold of the ranking, grouped by how it was chosen.

There are two units. A *score* is in standard deviations of the base score over the scope, so that a weight means the
same in any store and for any model. *Evidence* is on the model's calibrated scale, from 0 for unrelated sentences to
1 for paraphrases. "The development data" is that of `make eval`; nothing here was chosen on held-out data.
"""

from __future__ import annotations

from treering.service.store.search_index import TurnTrait

# --- The base score (candidates.py). Chosen by hand on LoCoMo, the PEPs and CMRC. ---

KEYWORD_SHARE = 0.3  # the vector score has the rest
# In a large store few texts share a term, and a deviation near zero would let one shared word outweigh all meaning.
MIN_KEYWORD_DEVIATION = 1.2
MIN_SIMILARITY_DEVIATION = 0.1
# One word of five in common is mostly chance. Keywords count in full from this share of the rarest terms' weight.
FULL_KEYWORD_COVERAGE = 0.5
RAREST_TERMS = 6
# A text in another script can share no words with the query, so its vector score is multiplied by this.
OTHER_SCRIPT_FACTOR = 1.2
# The model also puts such a text further away than its translation would be, so it gets this much evidence.
OTHER_SCRIPT_EVIDENCE = 0.1
# Only a tie-break: from withered to certain, confidence moves a score by a tenth of a deviation.
CONFIDENCE = 0.15

# --- Authors, dates and threads (thread_boost.py), in score. ---
# These are the rounded weights of a linear model, fitted with a softmax loss over each LoCoMo question's turns.

AUTHOR = 4.0
FIRST_OF_SEVERAL_AUTHORS = 2.0
POSSIBLE_AUTHOR = 1.0  # for a name that may be just a word
DATE = 6.5
SOON_AFTER_DATE = 1.0  # what happened is often told some days later
SOON_AFTER_DAYS = 7
NEIGHBOUR_TURNS = (0.3, 0.45, 0.25, 0.15)  # shares of the previous turn, the one before, the next and the one after
BEST_IN_THREAD = 0.5
COVERAGE_WITH_PREVIOUS = 1.9  # for the share of the query's terms that a turn and the one before it hold
COVERAGE_IN_WINDOW = 3.9  # the same over two turns on each side
TURN_TRAITS = {TurnTrait.OPENS: 1.7, TurnTrait.ANSWERS: 0.6, TurnTrait.ASKS: -0.6, TurnTrait.TELLS_TIME: 0.8}
TELLS_TIME_WHEN_ASKED = 3.2
NOVELTY = 0.6  # for each factor of e in the number of terms that a turn is the first to use
MAX_NOVEL_TERMS = 20

# --- The graph around a task (graph_boost.py), in score. ---
# These were fitted on three beads task graphs with the dependencies hidden. The fits differ widely, and each value
# was set between them.

DEPENDENCY = 6.0
SIBLING = 3.2
MENTION = 3.0
PLANNED_JUST_BEFORE = 1.6
SAME_DAY = 1.2
DEPENDED_ON = 1.5  # for each factor of e in the number of dependants
DEPENDENCY_OF_SIMILAR = 1.5
DOWNSTREAM = -1.5

# --- Other boosts. Chosen by hand on the development data. ---

# A memory in no thread gets this share of the neighbours' weights from itself, so that it competes evenly with turns.
NO_THREAD = 0.6
ABOUT_THE_TASK = 4.0
NAMES_THE_FILE = 6.0  # above the best of the rest
WRITTEN_LINK = 0.6  # a memory that is linked to a hit has at least this share of its score
AUTOMATIC_LINK = 0.4

# --- The evidence that a boost adds, which helps a hit through the relevance gate. Chosen by hand likewise. ---

NAMED_AUTHOR_EVIDENCE = 0.5
NAMED_DATE_EVIDENCE = 0.2
NEIGHBOUR_EVIDENCE = 0.6  # the share of a neighbouring turn's lead
WINDOW_EVIDENCE = 0.25
DIRECT_EDGE_EVIDENCE = 0.5  # a dependency, a mention, or a memory about the task
SIBLING_EVIDENCE = 0.25
DEPENDENCY_OF_SIMILAR_EVIDENCE = 0.15
PLANNED_JUST_BEFORE_EVIDENCE = 0.2
DEPENDED_ON_EVIDENCE = 0.08

# --- Finding the task's event from free text (rank.py). Chosen by hand on the development data. ---

EVENT_LIKELY_EVIDENCE = 0.58
EVENT_CERTAIN_EVIDENCE = 1.25
EVENT_MAX_SCORE_BEHIND = 1.2  # how far the event may lie behind the best hit
LIKELY_EVENT_STRENGTH = 0.3  # the share of the graph's boosts that a merely likely event gives

# --- The relevance gate (relevance.py). Its scorers are fitted, and their weights are in relevance.json. ---
# These bars on their probabilities were chosen on the development data.

ON_TOPIC = 0.58  # about the lowest at which nine in ten off-topic questions get nothing
CLEARLY_ON_TOPIC = 0.75  # under this, hits are marked as weak
# Only the labelled answer counts in fitting, so a hit that is merely useful has a low probability.
LIKELY_HIT = 0.005
LIKELY_TURN = 0.0005  # an answer is often spread over turns that each say little
# What a short captured turn needs of its own. Chosen by reading packs of real sessions.
REMARK_EVIDENCE = 0.45
SMALL_STORE_PASSAGES = (10, 50)  # over these sizes, the bar for a hit that shares a term rises from nothing
TINY_STORE_PASSAGES, LIKELY_AMONG_FEW = (5, 25), 0.15  # over these, the bar for any other hit falls from this
# The rest is in evidence, and was chosen by hand.
COVERAGE_EVIDENCE = 0.5  # added to the similarity for holding all of the query's terms
KEYWORDS_ONLY_EVIDENCE = 1.5  # the same for a text that has no vector
# A task is no question, and nothing answers it. What stands beside it needs this much, by the store's passages.
SIZES_BESIDE_A_TASK, EVIDENCE_BESIDE_A_TASK = (70, 300), (0.43, 0.55)

# --- Diversity (diversify.py) and packing (sections.py). Chosen by hand on the development data. ---

REPEAT_PENALTY = 5.0  # in score
# Each of these is added to the share of words that two texts have in common.
TURN_OVERLAP = -0.3  # a turn shares words with those around it by answering them
SHORT_TEXT_OVERLAP = 0.3  # two wordings of one short sentence may share few
LONG_TEXT_OVERLAP = -0.2  # longer texts, and steps of one plan, share a vocabulary without repeating each other
SHORT_TEXT_CHARS = 110
MAX_USUAL_SIMILARITY = 0.25  # how much of a store's usual similarity is discounted
USUAL_SIMILARITY_PASSAGES = 100  # a store of this size gets half of the discount
# A hit's odds of being wanted double with about 1.3 of score, so this cost per log of size ranks by odds per token.
LENGTH_COST = 2.0

# --- What a hook shows unasked (unasked.py), in evidence. Chosen by reading its packs for real prompts. ---

UNASKED_TURN_EVIDENCE = 0.8
UNASKED_PROSE_EVIDENCE = 0.8  # a section of a document
UNASKED_ENTRY_EVIDENCE = 0.55  # a rule, a decision record, or what an agent concluded
UNASKED_SHARE_OF_BEST = 0.7
MAX_BEST_EVIDENCE = 1.2  # a better hit than this raises that bar no further
UNASKED_COMMIT_WORTH = 0.02  # the probability of being built on, times that of concerning the same code
MAX_BEST_EVIDENCE = 1.2  # a better hit than this raises that bar no further
UNASKED_FULL_COMMIT_SHARE = 0.3
UNASKED_FILE_SHARE = 0.2  # from which files are shown without a commit
# A lesson of another project (other_projects.py) needs both, since a short prompt's few words are soon covered. They
# lie just above the best chance match of 375 real prompts.
OTHER_PROJECT_SIMILARITY = 0.55
OTHER_PROJECT_EVIDENCE = 0.67

# --- A person's marks (marks.py). Chosen by hand, and checked with the `marks` suite. ---

MARKED, MARKED_FOR_A_LIKE_PROMPT = 0.5, 4.0  # in score: added if it is useful, and taken off if it is noisy
MARKED_COMMIT_FACTOR = 3.0  # on a commit's probability
# How like a marked prompt a query must be to lose its noisy items, and to get its useful ones. A useless item costs
# more than a missing one, so the second bar is higher. Real prompts above the first ask for much the same work.
LIKE_PROMPT, SAME_PROMPT, NEAREST_PROMPT_MARGIN = 0.75, 0.9, 0.1
# The evidence that a noisy item needs to come unasked for another kind of prompt: as the best hit, and otherwise.
NOISY_BEST_HIT_EVIDENCE, NOISY_HIT_EVIDENCE = 0.4, 0.8
NOISY_FOR_GOOD = 3  # once it is noisy for this many prompts, it never comes unasked

# --- Git history (history/). Its scorers are fitted, and their weights are in history/model.json. ---
# These cut-offs were chosen on the three repositories that the scorers are fitted on.

ON_TOPIC_LOGIT = 0.0  # from here a query counts as being about the repository
LISTED_FILES_LOGIT = -1.0  # and from here the JSON lists files, which costs no tokens
MIN_EMBEDDED_SHARE = 0.8  # of the commits, from which their vectors are used
MIN_COMMIT_SHARE = 0.005  # the probability from which a commit is worth its line in a pack
MIN_LIFT = 2.0  # how many times an even share that must be, or else what part of the best commit's
MIN_LISTED_FILE_SHARE = 0.002
MIN_SHOWN_FILE_SHARE = 0.1  # below this, the task changes fewer than one such file in five
# In the story of one file these are added to a commit's logit. They were chosen by reading such packs.
COMMIT_GIVES_A_REASON = 1.0
COMMIT_WAS_REVERTED = 3.0
