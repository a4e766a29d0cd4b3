package staging

import (
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/gitsync-hcp/gitsync/internal/delivery/agent/protocol"
)

const (
	componentLabel      = "gitsync.hcp/component"
	imagePullSecretName = protocol.Name + "-image"
	hostMount           = "/host"
)

func agentLabels() map[string]string {
	return map[string]string{componentLabel: "node-agent"}
}

func clusterScoped(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: agentLabels()}
}

func namespaced(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: protocol.Namespace, Labels: agentLabels()}
}

func namespace() *corev1.Namespace {
	meta := clusterScoped(protocol.Namespace)
	for _, mode := range []string{"enforce", "audit", "warn"} {
		meta.Labels["pod-security.kubernetes.io/"+mode] = "privileged"
	}
	meta.Labels["security.openshift.io/scc.podSecurityLabelSync"] = "false"
	// A cluster-wide default node selector would keep the agent off some nodes.
	meta.Annotations = map[string]string{"openshift.io/node-selector": ""}
	return &corev1.Namespace{ObjectMeta: meta}
}

func role() *rbacv1.Role {
	return &rbacv1.Role{ObjectMeta: namespaced(protocol.Name), Rules: []rbacv1.PolicyRule{
		{
			APIGroups: []string{corev1.GroupName},
			Resources: []string{"secrets"},
			Verbs:     []string{"get"},
		},
		{
			APIGroups: []string{coordinationv1.GroupName},
			Resources: []string{"leases"},
			Verbs:     []string{"watch", "patch"},
		},
		{
			APIGroups:     []string{"security.openshift.io"},
			Resources:     []string{"securitycontextconstraints"},
			ResourceNames: []string{"privileged"},
			Verbs:         []string{"use"},
		},
	}}
}

func roleBinding() *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{
		ObjectMeta: namespaced(protocol.Name),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: protocol.Name},
		Subjects: []rbacv1.Subject{
			{Kind: rbacv1.ServiceAccountKind, Namespace: protocol.Namespace, Name: protocol.Name},
		},
	}
}

// reportPolicy narrows the role's right to patch Leases to the report on the agent's own.
func reportPolicy() *admissionv1.ValidatingAdmissionPolicy {
	const nodeName = "authentication.kubernetes.io/node-name"
	agentNamespace := map[string]string{corev1.LabelMetadataName: protocol.Namespace}
	leaseUpdates := admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Update},
		Rule: admissionv1.Rule{
			APIGroups:   []string{coordinationv1.GroupName},
			APIVersions: []string{"*"},
			Resources:   []string{"leases"},
			Scope:       new(admissionv1.NamespacedScope),
		},
	}

	// The policy's expressions, in CEL.
	isAgent := fmt.Sprintf("request.userInfo.username == 'system:serviceaccount:%s:%s'",
		protocol.Namespace, protocol.Name)
	isOwnLease := fmt.Sprintf("request.userInfo.?extra[?'%s'].orValue([]) == [object.metadata.name]", nodeName)
	changesOnlyReport := fmt.Sprintf("variables.before.all(k, k == '%[1]s' || k in variables.after) && "+
		"variables.after.all(k, k == '%[1]s' || "+
		"k in variables.before && variables.before[k] == variables.after[k]) && "+
		"object.metadata.?labels == oldObject.metadata.?labels && "+
		"object.metadata.?finalizers == oldObject.metadata.?finalizers && "+
		"object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences", protocol.ReportAnnotation)

	return &admissionv1.ValidatingAdmissionPolicy{
		ObjectMeta: clusterScoped(protocol.Name),
		Spec: admissionv1.ValidatingAdmissionPolicySpec{
			FailurePolicy: new(admissionv1.Fail),
			MatchConstraints: &admissionv1.MatchResources{
				MatchPolicy:       new(admissionv1.Equivalent),
				NamespaceSelector: &metav1.LabelSelector{MatchLabels: agentNamespace},
				ObjectSelector:    &metav1.LabelSelector{},
				ResourceRules:     []admissionv1.NamedRuleWithOperations{{RuleWithOperations: leaseUpdates}},
			},
			MatchConditions: []admissionv1.MatchCondition{{Name: "is-agent", Expression: isAgent}},
			Variables: []admissionv1.Variable{
				{Name: "before", Expression: "oldObject.metadata.?annotations.orValue({})"},
				{Name: "after", Expression: "object.metadata.?annotations.orValue({})"},
			},
			Validations: []admissionv1.Validation{{
				Expression: isOwnLease,
				Message:    "an agent may write only the Lease of the node that its token is bound to",
			}, {
				Expression: changesOnlyReport,
				Message:    "an agent may change no metadata but its report",
			}},
		},
	}
}

func reportPolicyBinding() *admissionv1.ValidatingAdmissionPolicyBinding {
	return &admissionv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: clusterScoped(protocol.Name),
		Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName:        protocol.Name,
			ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		},
	}
}

func imagePullSecret(content []byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: namespaced(imagePullSecretName),
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: content},
	}
}

func daemonSet(image string, withPullSecret bool) *appsv1.DaemonSet {
	pod := corev1.PodSpec{
		ServiceAccountName: protocol.Name,
		PriorityClassName:  "system-node-critical",
		NodeSelector:       map[string]string{corev1.LabelOSStable: "linux"},
		Tolerations:        []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		HostNetwork:        true,
		// systemctl refuses to talk to a systemd in another PID namespace.
		HostPID: true,
		// Enough to finish a change that has begun.
		TerminationGracePeriodSeconds: new(int64(300)),
		Volumes: []corev1.Volume{{
			Name:         "host",
			VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}},
		}},
		Containers: []corev1.Container{{
			Name:            "agent",
			Image:           image,
			ImagePullPolicy: corev1.PullIfNotPresent,
			Args:            []string{"--node=$(NODE_NAME)", "--host-root=" + hostMount, "--image=" + image},
			Env: []corev1.EnvVar{{
				Name:      "NODE_NAME",
				ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}},
			}},
			SecurityContext: &corev1.SecurityContext{
				Privileged:             new(true),
				RunAsUser:              new(int64(0)),
				RunAsGroup:             new(int64(0)),
				ReadOnlyRootFilesystem: new(true),
			},
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
				corev1.ResourceCPU:    resource.MustParse("5m"),
				corev1.ResourceMemory: resource.MustParse("40Mi"),
			}},
			// Without propagation the pod would pin every volume that was mounted when it started.
			VolumeMounts: []corev1.VolumeMount{{
				Name:             "host",
				MountPath:        hostMount,
				MountPropagation: new(corev1.MountPropagationHostToContainer),
			}},
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		}},
	}
	if withPullSecret {
		pod.ImagePullSecrets = []corev1.LocalObjectReference{{Name: imagePullSecretName}}
	}
	return &appsv1.DaemonSet{
		ObjectMeta: namespaced(protocol.Name),
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: agentLabels()},
			UpdateStrategy: appsv1.DaemonSetUpdateStrategy{
				Type:          appsv1.RollingUpdateDaemonSetStrategyType,
				RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromString("10%"))},
			},
			MinReadySeconds: 10,
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{
					Labels:      agentLabels(),
					Annotations: map[string]string{"openshift.io/required-scc": "privileged"},
				},
				Spec: pod,
			},
		},
	}
}
