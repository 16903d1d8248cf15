package repair

import "testing"

// The traits of copies in some typical states.
const (
	soundCopy       = proven | expected
	staleCopy       = soundCopy &^ (reachable | obedient)
	deadCopy        = staleCopy &^ expected
	corruptCopy     = soundCopy &^ intact
	leavingCopy     = soundCopy &^ (serving | expected)
	maintenanceCopy = soundCopy &^ serving
)

func TestDiagnose(t *testing.T) {
	for name, test := range map[string]struct {
		block *survey
		class class
		need  priority
	}{
		"at its target":          {surveyOf(2, soundCopy, soundCopy), fine, unqueued},
		"a node is stale":        {surveyOf(2, soundCopy, staleCopy), underReplicated, unqueued},
		"one of three is dead":   {surveyOf(3, soundCopy, soundCopy, deadCopy), underReplicated, toCopy},
		"one of two is dead":     {surveyOf(2, soundCopy, deadCopy), underReplicated, toRescue},
		"one too many":           {surveyOf(1, soundCopy, soundCopy), overReplicated, toDelete},
		"a replaced corrupt one": {surveyOf(1, soundCopy, corruptCopy), irregular, toDelete},
		"a node leaves":          {surveyOf(2, soundCopy, leavingCopy), irregular, toMove},
		"one in maintenance":     {surveyOf(2, soundCopy, maintenanceCopy), irregular, unqueued},
		"all in maintenance":     {surveyOf(1, maintenanceCopy), irregular, toMove},
		"all are corrupt":        {surveyOf(2, corruptCopy, corruptCopy), missing, toRescue},
		"all are unreachable":    {surveyOf(1, staleCopy), missing, unqueued},
		"never reported":         {surveyOf(1), unreported, unqueued},
	} {
		t.Run(name, func(t *testing.T) {
			found, need := test.block.diagnose()
			same(t, "marks", found, marks(test.class))
			same(t, "need", need, test.need)
		})
	}
}

func TestUnheardNodesExplainMissingCopiesButNotCorruptOnes(t *testing.T) {
	s := surveyOf(3, soundCopy, corruptCopy)
	same(t, "copies to make", s.shortfall().copies, 2)
	s.unheard = 5
	same(t, "copies to make while nodes are unheard", s.shortfall().copies, 1)
}
